// RUN: fusion-opt %s --split-input-file --verify-diagnostics

"fusion.plan"() ({
  // expected-error @below {{needs a name of ASCII letters}}
  "tile.kernel"() ({
    gpu.yield
  }) {name = "two words", extents = [1], block = [32]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

"fusion.plan"() ({
  "tile.kernel"() ({
    // expected-error @below {{is no operation}}
    "tensor"() : () -> ()
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

"fusion.plan"() ({
  // expected-error @below {{has the block (48,), which is not 1 to 32 whole warps}}
  "tile.kernel"() ({
    gpu.yield
  }) {name = "k", extents = [1], block = [48]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

"fusion.plan"() ({
  "tile.kernel"() ({
    // expected-error @below {{needs a tensor with a layout}}
    %x = "tile.load"() {buffer = "x", index = "128*i0 + i1", origin = [0, 0]} : () -> tensor<4x128xf32>
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [4, 128], strides = [128, 1]}
]} : () -> ()

// -----

"fusion.plan"() ({
  "tile.kernel"() ({
    // expected-error @below {{has 16 lanes, not 32}}
    %x = "tile.load"() {buffer = "x", index = "128*i0 + i1", origin = [0, 0]} : () -> tensor<4x128xf32, "reg8@1 lane16@1 warp4@0">
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [4, 128], strides = [128, 1]}
]} : () -> ()

// -----

"fusion.plan"() ({
  "tile.kernel"() ({
    // expected-error @below {{which covers [4, 128]}}
    %x = "tile.load"() {buffer = "x", index = "128*i0 + i1", origin = [0, 0]} : () -> tensor<4x64xf32, "reg4@1 lane32@1 warp4@0">
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [4, 128], strides = [128, 1]}
]} : () -> ()

// -----

"fusion.plan"() ({
  "tile.kernel"() ({
    // expected-error @below {{'wrap4@0' is not a digit}}
    %x = "tile.load"() {buffer = "x", index = "128*i0 + i1", origin = [0, 0]} : () -> tensor<4x128xf32, "reg4@1 lane32@1 wrap4@0">
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [4, 128], strides = [128, 1]}
]} : () -> ()

// -----

"fusion.plan"() ({
  "tile.kernel"() ({
    // expected-error @below {{has a layout of 64 threads, but 128 run it}}
    %x = "tile.load"() {buffer = "x", index = "128*i0 + i1", origin = [0, 0]} : () -> tensor<2x128xf32, "reg4@1 lane32@1 warp2@0">
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [4, 128], strides = [128, 1]}
]} : () -> ()

// -----

"fusion.plan"() ({
  "tile.kernel"() ({
    // expected-error @below {{moves f16, but 'x' holds float32}}
    %x = "tile.load"() {buffer = "x", index = "128*i0 + i1", origin = [0, 0]} : () -> tensor<4x128xf16, "reg4@1 lane32@1 warp4@0">
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [4, 128], strides = [128, 1]}
]} : () -> ()

// -----

!tile = tensor<4x128xf32, "reg4@1 lane32@1 warp4@0">
"fusion.plan"() ({
  "tile.kernel"() ({
    // expected-error @below {{names the buffer 'x', which the plan does not have}}
    %x = "tile.load"() {buffer = "x", index = "128*i0 + i1", origin = [0, 0]} : () -> !tile
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

!tile = tensor<4x128xf32, "reg4@1 lane32@1 warp4@0">
"fusion.plan"() ({
  "tile.kernel"() ({
    // expected-error @below {{has an origin of 1 axes for a tile of 2}}
    %x = "tile.load"() {buffer = "x", index = "128*i0 + i1", origin = [0]} : () -> !tile
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [4, 128], strides = [128, 1]}
]} : () -> ()

// -----

!tile = tensor<4x128xf32, "reg4@1 lane32@1 warp4@0">
"fusion.plan"() ({
  "tile.kernel"() ({
    // expected-error @below {{has no attribute 'vectors'}}
    %x = "tile.load"() {buffer = "x", index = "128*i0 + i1", origin = [0, 0], vectors = 4} : () -> !tile
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [4, 128], strides = [128, 1]}
]} : () -> ()

// -----

!tile = tensor<4x128xf32, "reg4@1 lane32@1 warp4@0">
"fusion.plan"() ({
  "tile.kernel"() ({
    %x = arith.constant dense<1.0> : !tile
    // expected-error @below {{must keep the shape}}
    %y = "tile.relayout"(%x) : (!tile) -> tensor<128x4xf32, "reg4@0 lane32@0 warp4@1">
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

!tile = tensor<4x128xf32, "reg4@1 lane32@1 warp4@0">
"fusion.plan"() ({
  "tile.kernel"() ({
    %x = arith.constant dense<1.0> : !tile
    // expected-error @below {{has the kind 'mean'}}
    %y = "tile.fold"(%x) {kinds = ["mean"], axes = [1], origin = [0, 0], operandSegmentSizes = array<i32: 1, 0>} : (!tile) -> !tile
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

"fusion.plan"() ({
  "tile.kernel"() ({
    // expected-error @below {{which does not fit [4, 128]}}
    %b = "tile.alloc"() : () -> memref<4x128xf32, {order = [0, 0], box = 128}>
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

!tile = tensor<4x128xf32, "reg4@1 lane32@1 warp4@0">
"fusion.plan"() ({
  "tile.kernel"() ({
    %b = "tile.alloc"() : () -> memref<4x64xf32>
    // expected-error @below {{needs a tile and a buffer of one shape}}
    %y = "tile.shared_load"(%b) : (memref<4x64xf32>) -> !tile
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) : () -> ()
