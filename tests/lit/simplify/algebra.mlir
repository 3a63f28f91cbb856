// RUN: fusion-opt %s --simplify | FileCheck %s

// CHECK-LABEL: @adding_negative_zero_folds
// CHECK-NEXT: return %arg0
func.func @adding_negative_zero_folds(%x: tensor<8xf32>) -> tensor<8xf32> {
  %zero = arith.constant dense<-0.0> : tensor<8xf32>
  %sum = arith.addf %zero, %x : tensor<8xf32>
  return %sum : tensor<8xf32>
}

// CHECK-LABEL: @adding_positive_zero_stays
// CHECK: arith.addf
func.func @adding_positive_zero_stays(%x: tensor<8xf32>) -> tensor<8xf32> {
  %zero = arith.constant dense<0.0> : tensor<8xf32>
  %sum = arith.addf %x, %zero : tensor<8xf32>
  return %sum : tensor<8xf32>
}

// CHECK-LABEL: @duplicates_merge_and_dead_code_goes
// CHECK-NEXT: %[[SUM:.*]] = arith.addi
// CHECK-NEXT: return %[[SUM]], %[[SUM]]
func.func @duplicates_merge_and_dead_code_goes(%x: tensor<8xi32>, %y: tensor<8xi32>) -> (tensor<8xi32>, tensor<8xi32>) {
  %one = arith.addi %x, %y : tensor<8xi32>
  %other = arith.addi %y, %x : tensor<8xi32>
  %dead = arith.muli %x, %y : tensor<8xi32>
  return %one, %other : tensor<8xi32>, tensor<8xi32>
}

// CHECK-LABEL: @integer_constants_wrap
// CHECK-NEXT: arith.constant dense<-56> : tensor<i8>
func.func @integer_constants_wrap() -> tensor<i8> {
  %c = arith.constant dense<100> : tensor<i8>
  %sum = arith.addi %c, %c : tensor<i8>
  return %sum : tensor<i8>
}

// CHECK-LABEL: @a_constant_saturates_in_e4m3
// CHECK-NEXT: arith.constant dense<4.480000e+02> : tensor<f8E4M3FN>
func.func @a_constant_saturates_in_e4m3() -> tensor<f8E4M3FN> {
  %c = arith.constant dense<1.0e6> : tensor<f32>
  %narrow = arith.truncf %c : tensor<f32> to tensor<f8E4M3FN>
  return %narrow : tensor<f8E4M3FN>
}

// CHECK-LABEL: @dividing_by_a_power_of_two_multiplies
// CHECK-NEXT: arith.constant dense<2.500000e-01>
// CHECK-NEXT: arith.mulf
func.func @dividing_by_a_power_of_two_multiplies(%x: tensor<f32>) -> tensor<f32> {
  %count = arith.constant dense<4> : tensor<i64>
  %four = arith.sitofp %count : tensor<i64> to tensor<f32>
  %y = arith.divf %x, %four : tensor<f32>
  return %y : tensor<f32>
}

// CHECK-LABEL: @dividing_by_three_stays
// CHECK: arith.divf
func.func @dividing_by_three_stays(%x: tensor<f32>) -> tensor<f32> {
  %three = arith.constant dense<3.0> : tensor<f32>
  %y = arith.divf %x, %three : tensor<f32>
  return %y : tensor<f32>
}

// CHECK-LABEL: @a_reciprocal_that_overflows_is_not_used
// CHECK: arith.divf
func.func @a_reciprocal_that_overflows_is_not_used(%x: tensor<f32>) -> tensor<f32> {
  %tiny = arith.constant dense<0x00000001> : tensor<f32>
  %y = arith.divf %x, %tiny : tensor<f32>
  return %y : tensor<f32>
}
