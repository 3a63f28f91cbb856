// Which layout wins is the subject of rules 2 and 3.
// RUN: fusion-opt %s --split-input-file --assign-swizzle | FileCheck %s
// RUN: fusion-opt %s --split-input-file --assign-swizzle=linear | FileCheck %s --check-prefix=LINEAR

// CHECK: %[[BUFFER:.*]] = "tile.alloc"{{.*}} memref<32x32xf32, {{.*}} swizzle = {
// CHECK: "tile.shared_store"(%[[BUFFER]]
// CHECK-NEXT: "tile.sync"
// CHECK-NEXT: "tile.shared_load"(%[[BUFFER]])
// CHECK: 128-byte XOR swizzle, 0 bank conflicts
// LINEAR-NOT: swizzle =
// LINEAR: linear, as asked
!rows = tensor<32x32xf32, "reg4@1 reg4@0 lane8@1 lane4@0 warp2@0">
!columns = tensor<32x32xf32, "reg4@0 lane8@0 lane4@1 warp2@1 reg4@1">
"fusion.plan"() ({
  "tile.kernel"() ({
    %x = arith.constant dense<1.0> : !rows
    %y = "tile.relayout"(%x) : (!rows) -> !columns
    gpu.yield
  }) {name = "a_relayout_goes_through_shared_memory", extents = [32, 32], block = [64]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

// CHECK: memref<32x32xf32, {box = 32 : i64, order = [1, 0], padding = 4 : i64}>
"fusion.plan"() ({
  "tile.kernel"() ({
    %buffer = "tile.alloc"() : () -> memref<32x32xf32, {order = [1, 0], box = 32, padding = 4}>
    gpu.yield
  }) {name = "a_given_layout_stays", extents = [32, 32], block = [32]} : () -> ()
  gpu.yield
}) : () -> ()
