// RUN: fusion-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{the type i4 is not one of}}
func.func @element_types_are_known(%x: tensor<4xi4>) {
  return
}

// -----

// expected-error @below {{needs a string with one name for each '?'}}
func.func @each_extent_has_a_name(%x: tensor<?x?xf32, "n">) {
  return
}

// -----

// expected-error @below {{has the extent n + 1, which is not a count times symbols}}
func.func @extents_are_products(%x: tensor<?xf32, "n + 1">) {
  return
}

// -----

// expected-error @below {{cannot have a symbol named 'd0'}}
func.func @coordinates_are_reserved(%x: tensor<?xf32, "d0">) {
  return
}

// -----

// expected-error @below {{cannot have a symbol named '_s'}}
func.func @underscores_are_reserved(%x: tensor<4xf32> {fusion.strides = ["_s"]}) {
  return
}

// -----

// expected-error @below {{has the symbol m, which a call cannot work out}}
func.func @a_call_can_bind_each_symbol(%x: tensor<?xf32, "m*n">) {
  return
}

// -----

// expected-error @below {{the limit is 2**59 elements}}
func.func @sizes_fit_64_bits(%x: tensor<4294967296x4294967296xf32>) {
  return
}

// -----

// expected-error @below {{'fusion.stride' is not one of fusion.strides}}
func.func @misspelt_attributes_are_refused(%x: tensor<4xf32> {fusion.stride = [2]}) {
  return
}

// -----

// expected-error @below {{has the strides (2) for argument 0, of (4, 4)}}
func.func @one_stride_for_each_axis(%x: tensor<4x4xf32> {fusion.strides = [2]}) {
  return
}

// -----

// expected-error @below {{has an alignment of 2 for argument 0}}
func.func @elements_are_aligned(%x: tensor<4xf32> {fusion.align = 2}) {
  return
}

// -----

// expected-error @below {{cannot have argument 0, of f32, be unsigned}}
func.func @floats_are_signed(%x: tensor<4xf32> {fusion.unsigned}) {
  return
}

// -----

// expected-error @below {{overlaps an argument that does not exist}}
func.func @overlaps_name_arguments(%x: tensor<4xf32> {fusion.overlaps = [1]}) {
  return
}

// -----

// expected-error @below {{can pass a 0-D tensor by value, but argument 0 is (4)}}
func.func @only_numbers_go_by_value(%x: tensor<4xf32> {fusion.by_value}) {
  return
}

// -----

// expected-error @below {{needs an example of at least 1 for the extent n}}
func.func @extents_are_positive(%x: tensor<?xf32, "n">) attributes {fusion.symbols = {n = 0}} {
  return
}

// -----

// expected-error @below {{has strides (1, 1) that make result 0 overlap}}
func.func @results_have_distinct_addresses(%x: tensor<4x4xf32>) -> (tensor<4x4xf32> {fusion.strides = [1, 1]}) {
  return %x : tensor<4x4xf32>
}

// -----

// expected-error @below {{needs a body of one block}}
func.func private @functions_have_bodies(tensor<4xf32>)

// -----

// expected-error @below {{a module holds functions, not 'arith.constant'}}
%c = arith.constant dense<1.0> : tensor<f32>

// -----

// expected-error @below {{has format version 2, and this warpfuse reads up to 1}}
module attributes {fusion.version = 2} {
  "fusion.from_the_future"() : () -> ()
}

// -----

// expected-error @below {{arch='sm_80' is not supported}}
module attributes {fusion.target = "sm_80"} {}

// -----

// expected-error @below {{expected the fields tma, warp_specialize, not tmas}}
module attributes {fusion.options = {tmas = true}} {}

// -----

// expected-error @below {{'lower', which is no pass of the default order}}
module attributes {fusion.after = "lower"} {}
