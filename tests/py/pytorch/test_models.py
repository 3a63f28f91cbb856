"""Hugging Face models, tiny and with random weights, against eager."""

import pytest
import torch
import transformers
from pytorch.harness import DEVICE, OPTIONS, assert_near, integers, normal

WIDTHS = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
ENCODER = {
    **WIDTHS,
    "intermediate_size": 64,
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
}
DECODER = {**WIDTHS, "vocab_size": 51, "use_cache": False, "bos_token_id": 0, "eos_token_id": 0}


def text():
    ids = integers(1, 51, 2, 8)
    return {"input_ids": ids, "labels": ids}


def gpt2():
    config = transformers.GPT2Config(**DECODER, attn_pdrop=0.0, embd_pdrop=0.0, resid_pdrop=0.0)
    return transformers.GPT2LMHeadModel(config), text()


def llama():
    config = transformers.LlamaConfig(**DECODER, intermediate_size=64, num_key_value_heads=1)
    return transformers.LlamaForCausalLM(config), text()


def bert():
    return transformers.BertForMaskedLM(transformers.BertConfig(**ENCODER, vocab_size=51)), text()


def vit():
    config = transformers.ViTConfig(**ENCODER, image_size=8, patch_size=4, num_labels=5)
    batch = {"pixel_values": normal(2, 3, 8, 8), "labels": integers(0, 5, 2)}
    return transformers.ViTForImageClassification(config), batch


def step(model, forward, batch):
    model.zero_grad()
    output = forward(**batch)
    output.loss.backward()
    return output.logits, output.loss, [each.grad for each in model.parameters()]


@pytest.mark.parametrize(
    ("build", "left_to_pytorch"),
    [
        (gpt2, {"mm", "addmm", "embedding_dense_backward"}),
        (llama, {"mm", "embedding_dense_backward"}),
        (bert, {"mm", "addmm", "embedding_dense_backward"}),
        (vit, {"mm", "addmm", "convolution", "convolution_backward"}),
    ],
)
def test_a_training_step_matches_eager(build, left_to_pytorch, stayed):
    model, batch = build()
    model.to(DEVICE)
    *expected, gradients = step(model, model, batch)
    *got, ours = step(model, torch.compile(model, backend="warpfuse", options=OPTIONS), batch)

    attention = {name for name in stayed() if name.startswith("_scaled_dot_product")}
    assert len(attention) == 2
    assert stayed() - attention == left_to_pytorch
    for each, reference in zip(got, expected, strict=True):
        assert each.stride() == reference.stride()
        assert_near(each, reference)
    # Some gradients, such as that of the keys' bias, are nothing but rounding noise.
    noise = 1e-6 * max(each.abs().max().item() for each in gradients)
    torch.testing.assert_close(ours, gradients, rtol=2e-5, atol=noise)


@pytest.mark.slow
def test_distilgpt2_generates_eagers_tokens():
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name).to(DEVICE)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    prompt = tokenizer("A compiler turns a program into", return_tensors="pt").to(DEVICE)
    expected = model.generate(**prompt, max_new_tokens=8, do_sample=False)
    model.forward = torch.compile(model.forward, backend="warpfuse", options=OPTIONS)
    assert model.generate(**prompt, max_new_tokens=8, do_sample=False).equal(expected)
