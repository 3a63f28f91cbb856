// The widths of vectors are rule 4.
// RUN: fusion-opt %s --split-input-file --verify-diagnostics --allocate | FileCheck %s

// The strictest alignment comes first, so that nothing is wasted.
"fusion.plan"() ({
  "tile.kernel"() ({
    // CHECK: "tile.channel"() {offset = 8320 : i64
    %ring = "tile.channel"() {stages = 2} : () -> memref<4xi64>
    // CHECK: "tile.alloc"() {offset = 8192 : i64
    %small = "tile.alloc"() : () -> memref<4xf32, {order = [0], box = 4}>
    // CHECK: "tile.alloc"() {offset = 0 : i64
    %swizzled = "tile.alloc"() {stages = 2} : () -> memref<32x32xf32, {order = [0, 1], box = 32, swizzle = {span = 128}}>
    // CHECK: shared_bytes = 8352
    gpu.yield
  }) {name = "k", extents = [1], block = [128]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

"fusion.plan"() ({
  // expected-error @below {{needs 262144 bytes of shared memory, and a block has 232448}}
  "tile.kernel"() ({
    %big = "tile.alloc"() {stages = 4} : () -> memref<16384xf32, {order = [0], box = 16384}>
    gpu.yield
  }) {name = "k", extents = [1], block = [128]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

"fusion.plan"() ({
  "tile.kernel"() ({
    // expected-error @below {{Run --assign-swizzle first}}
    %early = "tile.alloc"() : () -> memref<4xf32>
    gpu.yield
  }) {name = "k", extents = [1], block = [128]} : () -> ()
  gpu.yield
}) : () -> ()
