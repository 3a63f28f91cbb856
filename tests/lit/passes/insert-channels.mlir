// RUN: fusion-opt %s --split-input-file --insert-channels | FileCheck %s
// RUN: fusion-opt %s --split-input-file --insert-channels=stages=5 | FileCheck %s --check-prefix=FIVE

// CHECK: %[[BUFFER:.*]] = "tile.alloc"() {label = "x", stages = 3
// CHECK: %[[RING:.*]] = "tile.channel"() {stages = 3
// CHECK: "tile.acquire"(%[[RING]]) {side = "producer", step = "_trip"}
// CHECK-NEXT: "tile.copy_in"(%[[BUFFER]], %[[RING]]) {{.*}} stage = "(_trip%3)"
// CHECK-NEXT: "tile.release"(%[[RING]]) {side = "producer"
// CHECK-NEXT: "tile.acquire"(%[[RING]]) {side = "consumer"
// CHECK-NEXT: %[[X:.*]] = "tile.shared_load"(%[[BUFFER]]) {stage = "(_trip%3)"}
// CHECK-NEXT: "tile.release"(%[[RING]]) {side = "consumer"
// CHECK-NEXT: "tile.store"(%[[X]])
// FIVE: "tile.channel"() {stages = 5
!tile = tensor<4x512xf32, "reg4@1 lane32@1 warp4@1 reg4@0">
"fusion.plan"() ({
  "tile.kernel"() ({
    %zero = "tile.index"() {value = 0} : () -> index
    %trips = "tile.index"() {value = 16} : () -> index
    %one = "tile.index"() {value = 1} : () -> index
    scf.for %trip = %zero to %trips step %one {
      %x = "tile.load"() {buffer = "x", index = "512*i0 + i1", origin = ["4*_trip", 0], engine = "bulk"} : () -> !tile
      "tile.store"(%x) {buffer = "y", index = "512*i0 + i1", origin = ["4*_trip", 0]} : (!tile) -> ()
    } {tile.counter = "_trip"}
    gpu.yield
  }) {name = "a_load_in_a_loop_gets_a_ring", extents = [64, 512], block = [128], budget = {stages = 3, roles = true}} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [64, 512], strides = [512, 1]},
  {name = "y", role = "result", dtype = "float32", shape = [64, 512], strides = [512, 1]}
]} : () -> ()

// -----

// CHECK: x through a ring of depth 1
// FIVE: x through a ring of depth 1
!tile = tensor<4x512xf32, "reg4@1 lane32@1 warp4@1 reg4@0">
"fusion.plan"() ({
  "tile.kernel"() ({
    %x = "tile.load"() {buffer = "x", index = "512*i0 + i1", origin = [0, 0], engine = "bulk"} : () -> !tile
    "tile.store"(%x) {buffer = "y", index = "512*i0 + i1", origin = [0, 0]} : (!tile) -> ()
    gpu.yield
  }) {name = "a_single_load_gets_one_stage", extents = [64, 512], block = [128], budget = {stages = 3, roles = true}} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [64, 512], strides = [512, 1]},
  {name = "y", role = "result", dtype = "float32", shape = [64, 512], strides = [512, 1]}
]} : () -> ()

// -----

// CHECK-NOT: tile.channel
// CHECK: "tile.load"
// CHECK-NEXT: "tile.wait_for_copies"
// CHECK-NEXT: "tile.sync"
// CHECK-NEXT: "tile.shared_store"
// CHECK-NEXT: "tile.fence"
// CHECK-NEXT: "tile.sync"
// CHECK-NEXT: "tile.copy_out"
// CHECK-NEXT: tile.counter
// CHECK-NEXT: "tile.wait_for_copies"
!tile = tensor<4x512xf32, "reg4@1 lane32@1 warp4@1 reg4@0">
"fusion.plan"() ({
  "tile.kernel"() ({
    %zero = "tile.index"() {value = 0} : () -> index
    %trips = "tile.index"() {value = 16} : () -> index
    %one = "tile.index"() {value = 1} : () -> index
    scf.for %trip = %zero to %trips step %one {
      %x = "tile.load"() {buffer = "x", index = "512*i0 + i1", origin = ["4*_trip", 0]} : () -> !tile
      "tile.store"(%x) {buffer = "y", index = "512*i0 + i1", origin = ["4*_trip", 0], engine = "bulk"} : (!tile) -> ()
    } {tile.counter = "_trip"}
    gpu.yield
  }) {name = "a_store_waits_until_its_buffer_is_free", extents = [64, 512], block = [128]} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [64, 512], strides = [512, 1]},
  {name = "y", role = "result", dtype = "float32", shape = [64, 512], strides = [512, 1]}
]} : () -> ()
