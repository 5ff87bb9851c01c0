"""Each model against its paper's equations, written as plain loops over one user and one candidate.

The modules work on packed batches of histories of different lengths. Their scores and their gradients must
be those of the loops. Where we depart from a paper, a comment says so.
"""

import math

import pytest
import torch
from torch.nn.functional import cosine_similarity, gelu, layer_norm, leaky_relu

from once.arrays.ragged import Ragged
from once.models import history, interaction, sequences
from once.models.bags import Bags

WIDTH = 32
HEADS = [slice(0, 16), slice(16, 32)]
HISTORIES = [[0, 1, 2, 1, 5], [3], [4, 0, 6]]  # oldest first
CANDIDATES = [[7, 2], [8, 0, 4], [7]]
CATEGORIES = [1, 2, 0, 1, 3, 2, 1, 2, 0]
USERS = [2, 0, 1]


def linear(layer, vector):
    return layer.weight @ vector + (0 if layer.bias is None else layer.bias)


def prelu(layer, vector):
    return torch.where(vector > 0, vector, layer.weight * vector)


def norm(layer, vector):
    return layer_norm(vector, [WIDTH], layer.weight, layer.bias)


def attend(logits, values):
    weights = [logit.exp() for logit in logits]
    return sum(weight * value for weight, value in zip(weights, values, strict=True)) / sum(weights)


def additive_attention(module, vectors):
    """a_i = q·tanh(V h_i + v), and r = Σ softmax(a)_i h_i."""
    return attend([module.query @ linear(module.hidden, h).tanh() for h in vectors], vectors)


def multi_head_attention(queries, keys, values):
    """Scaled dot-product attention for each position, with the heads concatenated."""

    def one_head(query, head):
        return attend([query[head] @ key[head] / math.sqrt(16) for key in keys], [v[head] for v in values])

    return [torch.cat([one_head(query, head) for head in HEADS]) for query in queries]


def with_positions(module, clicks):
    """The newest click has position 0."""
    return [click + module.vectors[len(clicks) - 1 - n] for n, click in enumerate(clicks)]


def perceptron(layers, vector):
    """Two hidden layers with PReLU."""
    return prelu(layers[3], linear(layers[2], prelu(layers[1], linear(layers[0], vector))))


def pooled(mixer=None):
    return history.AdditiveHistory(mixer=mixer, width=WIDTH)


def nrms():
    """Wu et al. 2019: multi-head self-attention, additive attention, and a dot product.

    The paper's bilinear form is factored into queries and keys, and scaled as in the transformer.
    """
    encoder = pooled(sequences.SelfAttention(width=WIDTH))

    def score(clicks, candidate, **_):
        matrices = encoder.pooling.mixer.projections.weight.chunk(3)
        mixed = multi_head_attention(*([matrix @ click for click in clicks] for matrix in matrices))
        return additive_attention(encoder.pooling.attention, mixed) @ candidate

    return encoder, interaction.Dot(), score


def fastformer():
    """Wu et al. 2021: a global query, a global key, and the query as both the value and the residual."""
    encoder = pooled(sequences.Fastformer(width=WIDTH))
    layer = encoder.pooling.mixer

    def score(clicks, candidate, **_):
        inputs = with_positions(layer.recency, clicks)
        queries = [linear(layer.query, vector) for vector in inputs]
        keys = [linear(layer.key, vector) for vector in inputs]
        global_keys = []
        for head, w_q, w_k in zip(HEADS, *layer.weights, strict=True):
            global_query = attend(
                [w_q @ q[head] / math.sqrt(16) for q in queries], [q[head] for q in queries]
            )
            products = [global_query * key[head] for key in keys]
            global_keys.append(attend([w_k @ p / math.sqrt(16) for p in products], products))
        outputs = [linear(layer.output, torch.cat(global_keys) * query) + query for query in queries]
        return additive_attention(encoder.pooling.attention, outputs) @ candidate

    return encoder, interaction.Dot(), score


def bst():
    """Chen et al. 2019: one transformer block over the clicks and the candidate, then a perceptron.

    The paper concatenates every position's output. We average the clicks', so that any length fits.
    """
    encoder = history.BehaviorSequence(width=WIDTH, dropout=0.1)
    module = interaction.Deep(vectors=2, width=WIDTH)
    block = encoder.block

    def score(clicks, candidate, **_):
        inputs = [*with_positions(encoder.recency, clicks), candidate]
        projections = zip(
            block.self_attn.in_proj_weight.chunk(3), block.self_attn.in_proj_bias.chunk(3), strict=True
        )
        mixed = multi_head_attention(*([w @ vector + b for vector in inputs] for w, b in projections))
        outputs = []
        for vector, attended in zip(inputs, mixed, strict=True):
            middle = norm(block.norm1, vector + linear(block.self_attn.out_proj, attended))
            outputs.append(
                norm(block.norm2, middle + linear(block.linear2, leaky_relu(linear(block.linear1, middle))))
            )
        features = torch.cat([sum(outputs[:-1]) / len(clicks), outputs[-1], candidate])
        return linear(module.layers[4], perceptron(module.layers, features))[0]

    return encoder, module, score


def dcn():
    """Wang et al. 2017: x_{l+1} = x_0 x_lᵀ w_l + b_l + x_l, beside a deep network (with PReLU for ReLU)."""
    encoder = pooled()
    module = interaction.DeepAndCross(width=WIDTH)

    def score(clicks, candidate, **_):
        first = torch.cat([additive_attention(encoder.pooling.attention, clicks), candidate])
        crossed = first
        for layer in range(3):
            crossed = torch.outer(first, crossed) @ module.weights[layer] + module.biases[layer] + crossed
        return linear(module.output, torch.cat([crossed, perceptron(module.deep, first)]))[0]

    return encoder, module, score


def pnn():
    """Qu et al. 2016: l_1 = relu(l_z + l_p + b), where p_ij = <f_i, f_j> (with PReLU for ReLU)."""
    encoder = pooled()
    module = interaction.InnerProduct(width=WIDTH)
    layers = module.layers

    def score(clicks, candidate, **_):
        fields = [additive_attention(encoder.pooling.attention, clicks), candidate]
        w_z = layers[0].weight[:, : 2 * WIDTH].unflatten(1, (2, WIDTH))
        w_p = layers[0].weight[:, 2 * WIDTH :].unflatten(1, (2, 2))
        l_z = sum(w_z[:, i] @ fields[i] for i in range(2))
        l_p = sum(w_p[:, i, j] * (fields[i] @ fields[j]) for i in range(2) for j in range(2))
        l_1 = prelu(layers[1], l_z + l_p + layers[0].bias)
        return linear(layers[4], prelu(layers[3], linear(layers[2], l_1)))[0]

    return encoder, module, score


def din():
    """Zhou et al. 2018: v_U = Σ a(e_j, v_A) e_j, with no softmax. The product in a is element-wise."""
    encoder = history.LocalActivation(width=WIDTH)
    module = interaction.Deep(vectors=1, width=WIDTH)
    unit = encoder.unit

    def activation(click, candidate):
        return linear(
            unit[2], prelu(unit[1], linear(unit[0], torch.cat([click, click * candidate, candidate])))
        )

    def score(clicks, candidate, **_):
        user = sum(activation(click, candidate) * click for click in clicks)
        return linear(module.layers[4], perceptron(module.layers, torch.cat([user, candidate])))[0]

    return encoder, module, score


def miner():
    """Li et al. 2022: w_ij = softmax_j(c_i·tanh(W h_j) + λ cos(b_j, b_c)), then target-aware attention."""
    encoder = history.PolyAttention(categories=4, interests=3, width=WIDTH)
    module = interaction.TargetAware(width=WIDTH)

    def score(clicks, candidate, categories, **_):
        # Category 0 stands for none, and is like no other.
        *past, own = (encoder.categories.weight[number] if number else None for number in categories)
        alike = [0 if b is None or own is None else cosine_similarity(b, own, dim=0) for b in past]
        hidden = [linear(encoder.codes[0], click).tanh() for click in clicks]
        interests = [
            attend(
                [code @ h + encoder.category_weight * c for h, c in zip(hidden, alike, strict=True)], clicks
            )
            for code in encoder.codes[2].weight
        ]
        logits = [candidate @ gelu(linear(module.key, interest)) for interest in interests]
        return attend(logits, [interest @ candidate for interest in interests])

    return encoder, module, score


def lstur():
    """An et al. 2019, LSTUR-ini: a GRU that starts from the user's vector, in PyTorch's form of the GRU."""
    encoder = history.LongAndShortTerm(users=3, width=WIDTH)
    gru = encoder.gru

    def score(clicks, candidate, user, **_):
        state = encoder.long_term[user]
        for click in clicks:
            x_r, x_z, x_n = (gru.weight_ih_l0 @ click + gru.bias_ih_l0).chunk(3)
            h_r, h_z, h_n = (gru.weight_hh_l0 @ state + gru.bias_hh_l0).chunk(3)
            reset = (x_r + h_r).sigmoid()
            update = (x_z + h_z).sigmoid()
            state = update * state + (1 - update) * (x_n + reset * h_n).tanh()
        return state @ candidate

    return encoder, interaction.Dot(), score


def packed_scores(encoder, module, table):
    clicks, candidates = (Bags.of(Ragged.from_lists(rows), table.device) for rows in (HISTORIES, CANDIDATES))
    query = history.Query(table, torch.tensor(CATEGORIES), torch.tensor(USERS), clicks, candidates)
    vectors = encoder(query)
    return module(vectors if encoder.sees_candidate else vectors[candidates.bag], table[candidates.index])


@pytest.mark.parametrize("model", [nrms, fastformer, bst, dcn, pnn, din, miner, lstur])
def test_a_model_computes_its_papers_equations(model):
    torch.manual_seed(0)
    encoder, module, score = model()
    parts = torch.nn.ModuleList([encoder, module]).eval()
    for name, parameter in parts.named_parameters():
        if name != "0.categories.weight":  # whose first row must stay zero
            parameter.data += 0.1 * torch.randn_like(parameter)  # some start at zero, and would hide a term
    table = (0.5 * torch.randn(len(CATEGORIES), WIDTH)).requires_grad_()

    got = packed_scores(encoder, module, table)
    expected = torch.stack(
        [
            score(
                list(table[clicks]),
                table[item],
                user=user,
                categories=[CATEGORIES[n] for n in (*clicks, item)],
            )
            for user, clicks, items in zip(USERS, HISTORIES, CANDIDATES, strict=True)
            for item in items
        ]
    )
    torch.testing.assert_close(got, expected, atol=1e-4, rtol=1e-4)
    weights = torch.randn(len(got))
    gradients = (
        torch.autograd.grad(side @ weights, [table, *parts.parameters()]) for side in (got, expected)
    )
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)
