// Rule 4: `allocate` picks each vector by the layout in memory, and the verifier asks the same.
// RUN: fusion-opt %s --split-input-file --verify-diagnostics --allocate | FileCheck %s

!tile = tensor<4x128xf32, "reg4@1 lane32@1 warp4@0">
"fusion.plan"() ({
  "tile.kernel"() ({
    // CHECK: buffer = "dense", {{.*}} vector = 4 : i64
    %dense = "tile.load"() {buffer = "dense", index = "128*i0 + i1", origin = [0, 0]} : () -> !tile
    // CHECK: buffer = "even_pitch", {{.*}} vector = 2 : i64
    %even_pitch = "tile.load"() {buffer = "even_pitch", index = "130*i0 + i1", origin = [0, 0]} : () -> !tile
    // CHECK: buffer = "odd_pitch", form = "realigned", {{.*}} vector = 4 : i64
    %odd_pitch = "tile.load"() {buffer = "odd_pitch", index = "129*i0 + i1", origin = [0, 0]} : () -> !tile
    // CHECK: buffer = "odd_and_written", {{.*}}], vector = 1 : i64
    %odd_and_written = "tile.load"() {buffer = "odd_and_written", index = "129*i0 + i1", origin = [0, 0]} : () -> !tile
    // CHECK: buffer = "half_aligned", {{.*}} vector = 2 : i64
    %half_aligned = "tile.load"() {buffer = "half_aligned", index = "128*i0 + i1", origin = [0, 0]} : () -> !tile
    // CHECK: buffer = "columns", {{.*}} vector = 1 : i64
    %columns = "tile.load"() {buffer = "columns", index = "i0 + 4*i1", origin = [0, 0]} : () -> !tile
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "dense", role = "argument", dtype = "float32", shape = [4, 128], strides = [128, 1]},
  {name = "even_pitch", role = "argument", dtype = "float32", shape = [4, 128], strides = [130, 1]},
  {name = "odd_pitch", role = "argument", dtype = "float32", shape = [4, 128], strides = [129, 1]},
  {name = "odd_and_written", role = "argument", dtype = "float32", shape = [4, 128], strides = [129, 1], written = true},
  {name = "half_aligned", role = "argument", dtype = "float32", shape = [4, 128], strides = [128, 1], align = 8},
  {name = "columns", role = "argument", dtype = "float32", shape = [4, 128], strides = [1, 4]}
]} : () -> ()

// -----

!tile = tensor<4x128xf32, "reg4@1 lane32@1 warp4@0">
"fusion.plan"() ({
  "tile.kernel"() ({
    // A permuted output has no bearing on how the registers were filled.
    // CHECK: "tile.load"{{.*}}vector = 4 : i64
    %x = "tile.load"() {buffer = "x", index = "128*i0 + i1", origin = [0, 0], vector = 4, along = 1} : () -> !tile
    // CHECK: "tile.store"{{.*}}vector = 1 : i64
    "tile.store"(%x) {buffer = "y", index = "i0 + 4*i1", origin = [0, 0]} : (!tile) -> ()
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [4, 128], strides = [128, 1]},
  {name = "y", role = "result", dtype = "float32", shape = [4, 128], strides = [1, 4]}
]} : () -> ()

// -----

!tile = tensor<4x128xf32, "reg4@1 lane32@1 warp4@0">
"fusion.plan"() ({
  "tile.kernel"() ({
    // expected-error @below {{moves 4 elements at once along axis 1, but the layout of 'columns' allows 1}}
    %columns = "tile.load"() {buffer = "columns", index = "i0 + 4*i1", origin = [0, 0], vector = 4, along = 1} : () -> !tile
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "columns", role = "argument", dtype = "float32", shape = [4, 128], strides = [1, 4]}
]} : () -> ()

// -----

!tile = tensor<4x128xf32, "reg4@1 lane32@1 warp4@0">
"fusion.plan"() ({
  "tile.kernel"() ({
    // expected-error @below {{the layout of 'half_aligned' allows 2}}
    %half_aligned = "tile.load"() {buffer = "half_aligned", index = "128*i0 + i1", origin = [0, 0], vector = 4, along = 1} : () -> !tile
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "half_aligned", role = "argument", dtype = "float32", shape = [4, 128], strides = [128, 1], align = 8}
]} : () -> ()

// -----

!tile = tensor<4x128xf32, "reg4@1 lane32@1 warp4@0">
!buffer = memref<4x128xf32, {order = [0, 1], box = 32, swizzle = {span = 128}}>
"fusion.plan"() ({
  "tile.kernel"() ({
    %buffer = "tile.alloc"() : () -> !buffer
    // CHECK: "tile.shared_load"{{.*}}vector = 4 : i64
    %x = "tile.shared_load"(%buffer) : (!buffer) -> !tile
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

!tile = tensor<4x128xf32, "reg4@1 lane32@1 warp4@0">
!buffer = memref<4x128xf32, {order = [0, 1], box = 128, padding = 2}>
"fusion.plan"() ({
  "tile.kernel"() ({
    %buffer = "tile.alloc"() : () -> !buffer
    // CHECK: "tile.shared_load"{{.*}}vector = 2 : i64
    %x = "tile.shared_load"(%buffer) : (!buffer) -> !tile
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

!tile = tensor<4x128xf32, "reg4@1 lane32@1 warp4@0">
!buffer = memref<4x128xf32, {order = [1, 0], box = 4}>
"fusion.plan"() ({
  "tile.kernel"() ({
    %buffer = "tile.alloc"() : () -> !buffer
    // CHECK: "tile.shared_load"{{.*}}vector = 1 : i64
    %x = "tile.shared_load"(%buffer) : (!buffer) -> !tile
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

!tile = tensor<4x128xf32, "reg4@1 lane32@1 warp4@0">
!buffer = memref<4x128xf32, {order = [1, 0], box = 4}>
"fusion.plan"() ({
  "tile.kernel"() ({
    %buffer = "tile.alloc"() : () -> !buffer
    // expected-error @below {{moves 4 elements at once, but the buffer's layout allows 1}}
    %x = "tile.shared_load"(%buffer) {vector = 4} : (!buffer) -> !tile
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

!tile = tensor<4x128xf32, "reg4@1 lane32@1 warp4@0">
!buffer = memref<4x128xf32, {order = [0, 1], box = 128, padding = 1}>
"fusion.plan"() ({
  "tile.kernel"() ({
    %buffer = "tile.alloc"() : () -> !buffer
    // expected-error @below {{the buffer's layout allows 1}}
    %x = "tile.shared_load"(%buffer) {vector = 4} : (!buffer) -> !tile
    gpu.yield
  }) {name = "k", extents = [4, 128], block = [128]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

!tile = tensor<4x512xi8, "reg16@1 lane32@1 warp4@0">
"fusion.plan"() ({
  "tile.kernel"() ({
    // expected-error @below {{is realigned, which needs the widest vector}}
    %x = "tile.load"() {buffer = "x", index = "513*i0 + i1", origin = [0, 0], form = "realigned", vector = 2, along = 1} : () -> !tile
    gpu.yield
  }) {name = "k", extents = [4, 512], block = [128]} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "int8", shape = [4, 512], strides = [513, 1]}
]} : () -> ()
