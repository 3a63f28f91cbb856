// Rule 3: where no swizzle atom divides a tile, it takes a smaller one, then padding, then linear.
// RUN: fusion-opt %s --split-input-file --assign-swizzle | FileCheck %s

// CHECK-LABEL: name = "wide_rows"
// CHECK-SAME: 128-byte XOR swizzle, 0 bank conflicts
!tile = tensor<32x32xf32, "reg4@1 lane32@0 reg8@1">
!buffer = memref<32x32xf32>
"fusion.plan"() ({
  "tile.kernel"() ({
    %buffer = "tile.alloc"() {label = "x"} : () -> !buffer
    %ring = "tile.channel"() : () -> memref<2xi64>
    "tile.copy_in"(%buffer, %ring) {buffer = "x", index = "32*i0 + i1", origin = [0, 0], engine = "tensor"} : (!buffer, memref<2xi64>) -> ()
    %x = "tile.shared_load"(%buffer) : (!buffer) -> !tile
    gpu.yield
  }) {name = "wide_rows", extents = [32, 32], block = [32]} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [32, 32], strides = [32, 1]}
]} : () -> ()

// -----

// CHECK-LABEL: name = "rows_of_64_bytes"
// CHECK-SAME: 64-byte XOR swizzle, 0 bank conflicts
!tile = tensor<32x16xf32, "reg4@1 lane32@0 reg4@1">
!buffer = memref<32x16xf32>
"fusion.plan"() ({
  "tile.kernel"() ({
    %buffer = "tile.alloc"() {label = "x"} : () -> !buffer
    %ring = "tile.channel"() : () -> memref<2xi64>
    "tile.copy_in"(%buffer, %ring) {buffer = "x", index = "16*i0 + i1", origin = [0, 0], engine = "tensor"} : (!buffer, memref<2xi64>) -> ()
    %x = "tile.shared_load"(%buffer) : (!buffer) -> !tile
    gpu.yield
  }) {name = "rows_of_64_bytes", extents = [32, 16], block = [32]} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [32, 16], strides = [16, 1]}
]} : () -> ()

// -----

// CHECK-LABEL: name = "rows_of_32_bytes"
// CHECK-SAME: 32-byte XOR swizzle, 0 bank conflicts
!tile = tensor<32x8xf32, "reg4@1 lane32@0 reg2@1">
!buffer = memref<32x8xf32>
"fusion.plan"() ({
  "tile.kernel"() ({
    %buffer = "tile.alloc"() {label = "x"} : () -> !buffer
    %ring = "tile.channel"() : () -> memref<2xi64>
    "tile.copy_in"(%buffer, %ring) {buffer = "x", index = "8*i0 + i1", origin = [0, 0], engine = "tensor"} : (!buffer, memref<2xi64>) -> ()
    %x = "tile.shared_load"(%buffer) : (!buffer) -> !tile
    gpu.yield
  }) {name = "rows_of_32_bytes", extents = [32, 8], block = [32]} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [32, 8], strides = [8, 1]}
]} : () -> ()

// -----

// The copy engine knows no padding, and its atoms have 8 rows.
// CHECK-LABEL: name = "twelve_rows_of_doubles"
// CHECK-SAME: linear, {{[1-9][0-9]*}} bank conflicts
!tile = tensor<12x16xf64, "reg2@1 lane4@0 lane8@1 reg3@0">
!buffer = memref<12x16xf64>
"fusion.plan"() ({
  "tile.kernel"() ({
    %buffer = "tile.alloc"() {label = "x"} : () -> !buffer
    %ring = "tile.channel"() : () -> memref<2xi64>
    "tile.copy_in"(%buffer, %ring) {buffer = "x", index = "16*i0 + i1", origin = [0, 0], engine = "tensor"} : (!buffer, memref<2xi64>) -> ()
    %x = "tile.shared_load"(%buffer) : (!buffer) -> !tile
    gpu.yield
  }) {name = "twelve_rows_of_doubles", extents = [12, 16], block = [32]} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float64", shape = [12, 16], strides = [16, 1]}
]} : () -> ()

// -----

// CHECK-LABEL: name = "bulk_copies_are_linear"
// CHECK-SAME: linear, {{[1-9][0-9]*}} bank conflicts
!tile = tensor<32x32xf32, "reg4@1 lane32@0 reg8@1">
!buffer = memref<32x32xf32>
"fusion.plan"() ({
  "tile.kernel"() ({
    %buffer = "tile.alloc"() {label = "x"} : () -> !buffer
    %ring = "tile.channel"() : () -> memref<2xi64>
    "tile.copy_in"(%buffer, %ring) {buffer = "x", index = "32*i0 + i1", origin = [0, 0], engine = "bulk"} : (!buffer, memref<2xi64>) -> ()
    %x = "tile.shared_load"(%buffer) : (!buffer) -> !tile
    gpu.yield
  }) {name = "bulk_copies_are_linear", extents = [32, 32], block = [32]} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [32, 32], strides = [32, 1]}
]} : () -> ()

// -----

// Six rows are no whole atom, and no copy engine reads this buffer.
// CHECK-LABEL: name = "threads_alone_can_pad"
// CHECK-SAME: rows padded by 8, 0 bank conflicts
!rows = tensor<6x64xf16, "reg4@1 lane16@1 lane2@0 reg3@0">
!columns = tensor<6x64xf16, "reg3@0 lane2@0 lane16@1 reg4@1">
"fusion.plan"() ({
  "tile.kernel"() ({
    %x = arith.constant dense<1.0> : !rows
    %y = "tile.relayout"(%x) : (!rows) -> !columns
    gpu.yield
  }) {name = "threads_alone_can_pad", extents = [6, 64], block = [32]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

// CHECK-LABEL: name = "tiny"
// CHECK-SAME: linear, 0 bank conflicts
!rows = tensor<8x4xf32, "lane4@1 lane8@0">
!columns = tensor<8x4xf32, "lane8@0 lane4@1">
"fusion.plan"() ({
  "tile.kernel"() ({
    %x = arith.constant dense<1.0> : !rows
    %y = "tile.relayout"(%x) : (!rows) -> !columns
    gpu.yield
  }) {name = "tiny", extents = [8, 4], block = [32]} : () -> ()
  gpu.yield
}) : () -> ()
