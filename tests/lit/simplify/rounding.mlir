// RUN: fusion-opt %s --simplify | FileCheck %s
// RUN: fusion-opt %s --simplify='approximate=false contract=false' | FileCheck %s --check-prefix=OFF
// OFF-NOT: {{fastmath|math.fma}}

// CHECK-LABEL: @values_stay_wide_across_views
// CHECK-NEXT: arith.extf
// CHECK-NEXT: arith.mulf {{.*}}xf32>
// CHECK-NEXT: "fusion.permute"{{.*}}xf32>
// CHECK-NEXT: "fusion.reduce"{{.*}}xf32>
// CHECK-NEXT: arith.truncf
// CHECK-NEXT: return
func.func @values_stay_wide_across_views(%x: tensor<4x8xbf16>) -> tensor<8xbf16> {
  %a = arith.mulf %x, %x : tensor<4x8xbf16>
  %b = "fusion.permute"(%a) {order = [1, 0]} : (tensor<4x8xbf16>) -> tensor<8x4xbf16>
  %c = "fusion.reduce"(%b) {kind = "sum", axes = [1]} : (tensor<8x4xbf16>) -> tensor<8xbf16>
  return %c : tensor<8xbf16>
}

// CHECK-LABEL: @moving_data_stays_narrow
// CHECK-NEXT: arith.select {{.*}}xf16>
// CHECK-NEXT: "fusion.reshape"{{.*}}xf16>
// CHECK-NEXT: return
func.func @moving_data_stays_narrow(%c: tensor<8xi1>, %x: tensor<8xf16>, %y: tensor<8xf16>) -> tensor<2x4xf16> {
  %a = arith.select %c, %x, %y : tensor<8xi1>, tensor<8xf16>
  %b = "fusion.reshape"(%a) : (tensor<8xf16>) -> tensor<2x4xf16>
  return %b : tensor<2x4xf16>
}

// CHECK-LABEL: @an_explicit_cast_rounds
// CHECK-NEXT: arith.truncf
// CHECK-NEXT: arith.extf {{.*}} to tensor<8xf32>
// CHECK-NEXT: arith.extf {{.*}} to tensor<8xf64>
func.func @an_explicit_cast_rounds(%x: tensor<8xf32>) -> tensor<8xf64> {
  %a = arith.truncf %x : tensor<8xf32> to tensor<8xbf16>
  %b = arith.extf %a : tensor<8xbf16> to tensor<8xf64>
  return %b : tensor<8xf64>
}

// CHECK-LABEL: @matmul_operands_round
// CHECK: %[[ROUNDED:.*]] = arith.truncf
// CHECK-NEXT: "fusion.matmul"(%[[ROUNDED]], %arg0)
func.func @matmul_operands_round(%x: tensor<8x8xf16>) -> tensor<8x8xf32> {
  %a = arith.addf %x, %x : tensor<8x8xf16>
  %b = "fusion.matmul"(%a, %x) : (tensor<8x8xf16>, tensor<8x8xf16>) -> tensor<8x8xf32>
  return %b : tensor<8x8xf32>
}

// CHECK-LABEL: @a_rounded_result_allows_an_approximation
// CHECK: math.exp %{{.*}} fastmath<afn>
func.func @a_rounded_result_allows_an_approximation(%x: tensor<8xbf16>) -> tensor<8xbf16> {
  %a = math.exp %x : tensor<8xbf16>
  return %a : tensor<8xbf16>
}

// CHECK-LABEL: @one_wide_result_forbids_it
// CHECK: math.exp %arg0 : tensor<8xf32>
func.func @one_wide_result_forbids_it(%x: tensor<8xf32>) -> (tensor<8xbf16>, tensor<8xf32>) {
  %a = math.exp %x : tensor<8xf32>
  %b = arith.truncf %a : tensor<8xf32> to tensor<8xbf16>
  return %b, %a : tensor<8xbf16>, tensor<8xf32>
}

// CHECK-LABEL: @a_floor_forbids_it
// CHECK-NOT: fastmath
// CHECK: math.floor
func.func @a_floor_forbids_it(%x: tensor<8xf16>, %y: tensor<8xf16>) -> tensor<8xf16> {
  %a = arith.divf %x, %y : tensor<8xf16>
  %b = math.floor %a : tensor<8xf16>
  return %b : tensor<8xf16>
}

// CHECK-LABEL: @a_product_with_one_use_is_contracted
// CHECK-NEXT: %[[NEGATED:.*]] = arith.negf %arg1
// CHECK-NEXT: math.fma %arg0, %[[NEGATED]], %arg2
func.func @a_product_with_one_use_is_contracted(%x: tensor<8xf32>, %y: tensor<8xf32>, %z: tensor<8xf32>) -> tensor<8xf32> {
  %a = arith.mulf %x, %y : tensor<8xf32>
  %b = arith.subf %z, %a : tensor<8xf32>
  return %b : tensor<8xf32>
}

// CHECK-LABEL: @a_product_written_twice_is_not
// CHECK-NOT: math.fma
// CHECK: arith.subf
func.func @a_product_written_twice_is_not(%x: tensor<8xf32>, %s: tensor<8xf32>) -> tensor<8xf32> {
  %a = arith.mulf %x, %s : tensor<8xf32>
  %again = arith.mulf %s, %x : tensor<8xf32>
  %max = "fusion.reduce"(%again) {kind = "max", axes = [0]} : (tensor<8xf32>) -> tensor<f32>
  %one = "fusion.reshape"(%max) : (tensor<f32>) -> tensor<1xf32>
  %all = "fusion.broadcast"(%one) : (tensor<1xf32>) -> tensor<8xf32>
  %b = arith.subf %a, %all : tensor<8xf32>
  return %b : tensor<8xf32>
}
