// RUN: fusion-opt %s --split-input-file --verify-diagnostics --lower-channels | FileCheck %s

"fusion.plan"() ({
  "tile.kernel"() ({
    // One thread fills a stage, and each of the four warps frees it.
    // CHECK: %[[FULL:.*]] = "tile.barriers"() {arrivals = 1 : i64, count = 2 : i64, offset = 64 : i64}
    // CHECK: %[[EMPTY:.*]] = "tile.barriers"() {arrivals = 4 : i64, count = 2 : i64, offset = 80 : i64}
    %ring = "tile.channel"() {stages = 2, offset = 64} : () -> memref<4xi64>
    %zero = "tile.index"() {value = 0} : () -> index
    %trips = "tile.index"() {value = 16} : () -> index
    %one = "tile.index"() {value = 1} : () -> index
    scf.for %trip = %zero to %trips step %one {
      // CHECK: "tile.wait"(%[[EMPTY]]) {parity = "(((_trip//2) + 1)%2)", stage = "(_trip%2)"}
      "tile.acquire"(%ring) {side = "producer", step = "_trip"} : (memref<4xi64>) -> ()
      // CHECK-NEXT: "tile.arrive"(%[[FULL]]) {once_per = "leader"
      "tile.release"(%ring) {side = "producer", step = "_trip"} : (memref<4xi64>) -> ()
      // CHECK-NEXT: "tile.wait"(%[[FULL]]) {parity = "((_trip//2)%2)", stage = "(_trip%2)"}
      "tile.acquire"(%ring) {side = "consumer", step = "_trip"} : (memref<4xi64>) -> ()
      // CHECK-NEXT: "tile.fence"
      // CHECK-NEXT: "tile.arrive"(%[[EMPTY]]) {once_per = "warp"
      "tile.release"(%ring) {side = "consumer", step = "_trip"} : (memref<4xi64>) -> ()
    } {tile.counter = "_trip"}
    gpu.yield
  }) {name = "k", extents = [1], block = [128]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

"fusion.plan"() ({
  "tile.kernel"() ({
    // expected-error @below {{has no place in shared memory}}
    %ring = "tile.channel"() : () -> memref<2xi64>
    gpu.yield
  }) {name = "k", extents = [1], block = [128]} : () -> ()
  gpu.yield
}) : () -> ()
