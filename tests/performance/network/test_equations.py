"""Each equation of the network against the same sum written out."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from planted_streams import TINY, every_stream, first_clips, untrained

from teamsignals.performance.network import encoders, layers, model, relations


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def close(found, expected):
    assert_allclose(np.asarray(found), np.asarray(expected), atol=2e-5, rtol=1e-4)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


def dense(layer, x):
    return np.asarray(x) @ layer.weight.numpy().T + layer.bias.numpy()


def convolved(layer, x, dilation=1):
    """Over (step, feature), with zeros beyond the clip."""
    x = np.pad(x, [(dilation, dilation), (0, 0)])
    taps = [x[k * dilation :][:16] @ layer.weight[..., k].numpy().T for k in range(3)]
    return sum(taps) + layer.bias.numpy()


def test_attention_draws_on_the_members_present_and_keeps_half_of_oneself():
    attention = relations.MemberAttention(2)
    attention.bilinear.weight[:] = torch.tensor([[1.0, 0.0], [2.0, 1.0]])  # W, transposed
    attention.key_bias.weight[:] = torch.tensor([0.0, 0.5])
    f = torch.tensor([[1.0, 0.0], [0.0, 2.0], [9.0, 9.0]])[None, :, None]
    alpha = attention(f, torch.tensor([True, True, False])[None, :, None])
    first = softmax(np.array([1 / 2**0.5, 4 / 2**0.5 + 1]))
    second = softmax(np.array([0, 4 / 2**0.5 + 1]))
    close(alpha[0, :2, :, 0], [[*first, 0], [*second, 0]])
    attended = [first[0] + 0.5, 2 * first[1]], [second[0], 2 * second[1] + 1]
    weights = attention.pooling(alpha, torch.tensor([0.75, 0.25, 0])[None, :, None])
    close(layers.member_sum(f, weights)[0, 0], np.average(attended, axis=0, weights=[3, 1]))


def test_the_shortened_backward_passes_give_the_true_gradients():
    lagged, present = relations.LaggedAgreement(8, 8, reach=2), torch.rand(1, 3, 128) < 0.8
    x = torch.randn(1, 3, 128, 4)
    for part in lagged.agreement, layers.member_sd:
        with torch.enable_grad():
            (gradient,) = torch.autograd.grad(part(x.requires_grad_(), present).sum(), x)
        step = 0.01 * gradient / gradient.abs().max()
        change = (part(x + step, present) - part(x - step, present)).sum() / 2
        assert_allclose((gradient * step).sum(), change, rtol=0.02)


def test_edges_are_inverse_distances_bounded_at_zero_and_equal_where_unknown():
    nan = np.nan
    distances = torch.tensor([[0, 4, 0], [4, 0, nan], [0, nan, 0]])
    close(relations.edge_weights(distances), [[1, 0.25, 1], [0.25, 1, 0.625], [1, 0.625, 1]])
    close(relations.edge_weights(torch.full((3, 3), nan)), np.ones((3, 3)))


def test_the_team_graph_averages_neighbours_by_nearness():
    graph, ind, facing = (
        relations.TeamGraph(8),
        torch.randn(1, 3, 128, 8),
        torch.randn(1, 3, 128, 2),
    )
    distances = torch.tensor([[0.0, 4, 2], [4, 0, 2], [2, 2, 0]]).expand(1, 8, 3, 3)
    present = torch.ones(1, 3, 128, dtype=bool)
    present[0, 2, 7] = False
    nodes, found = torch.cat([ind, facing], -1)[0].numpy(), graph(ind, facing, distances, present)
    for step, edges in (6, [4 / 7, 1 / 7, 2 / 7]), (7, [0.8, 0.2, 0]):
        close(found[0, 0, step], dense(graph.dense, edges @ nodes[:, step]).clip(0))


def test_the_skeleton_network_is_graph_and_temporal_convolutions_in_turn():
    net, joints = encoders.SkeletonNetwork(8), torch.randn(13, 25, 2, 16)
    joints[-1], joints[:, 15] = 1, 0  # the left wrist is hidden
    bones, pooling = net.over_joints.links.numpy(), net.into_parts.links.numpy()
    assert np.flatnonzero(bones[13]).tolist() == [11, 13, 15]  # an elbow
    assert (np.linalg.matrix_power(bones, 12) > 0).all()
    assert ((pooling > 0).sum(axis=0) == 1).all()
    x = dense(net.within_step.dense, joints[:-1, :, 1].permute(1, 2, 0))
    x[15] = 0
    x = np.tensordot(pooling, np.tensordot(bones, x, 1).clip(0), 1)
    x = np.array([convolved(net.across_steps, part) for part in x])
    x = dense(net.whole_body, np.hstack(np.tensordot(net.over_parts.links.numpy(), x, 1).clip(0)))
    close(net(joints)[1], x + convolved(net.over_time.layers[0], x).clip(0))


def test_the_sequence_network_has_three_layers_whose_dilation_doubles():
    net, clips = encoders.SequenceNetwork(8), torch.randn(3, 16, 8)
    x = clips[1].numpy()
    for layer, dilation in zip(net.layers, (1, 2, 4), strict=True):
        x = x + convolved(layer, x, dilation).clip(0)
    close(net(clips)[1], x)


def test_inputs_are_standardised_and_an_unknown_or_constant_one_counts_for_nothing():
    layer = layers.Standardised(3, 1, 2)
    layer.measuring = True
    layer(torch.tensor([[[1.0, 1], [10, 1], [7, 1]], [[5, 1], [30, 1], [7, 1]], [[0, 0]] * 3]))
    layer.measuring = False
    found = layer(torch.tensor([[[7.0, 1], [0, 0], [99, 1]], [[3, 1], [0, 1], [7, 1]]]))
    close(found, dense(layer.dense, [[2, 0, 0], [0, -2, 0]]))


def test_pooling_counts_only_the_members_present():
    x = torch.tensor([1.0, 3.0, 50.0])[None, :, None, None].expand(1, 3, 3, 1)
    present = torch.tensor([[[1, 1, 0], [1, 0, 0], [0, 0, 0]]], dtype=bool)
    close(layers.member_mean(x, present).flatten(), [2, 1, 0])
    close(layers.member_sd(x, present).flatten(), [2**0.5, 0, 0])


@pytest.mark.parametrize("lag", [0, 3, 7])
def test_lagged_agreement_averages_to_a_soft_maximum_of_the_correlation(lag):
    lagged, shared = relations.LaggedAgreement(8, 8, reach=8), torch.randn(8, 24, 4)
    traces = torch.stack([shared[:, :16], shared[:, lag:][:, :16]]) + 0.3 * torch.randn(2, 8, 16, 4)
    found = lagged.agreement(traces.view(1, 2, 128, 4), torch.ones(1, 2, 128, dtype=bool))
    a, b = ((u - u.mean()) / u.std() for u in traces[..., 0].numpy())
    r = np.array(
        [
            np.mean(a[:, max(-k, 0) : 16 - max(k, 0)] * b[:, max(k, 0) : 16 + min(k, 0)])
            for k in range(-8, 9)
        ]
    )
    assert r.argmax() - 8 == -lag
    assert float(found[0, :, 0].mean()) == pytest.approx(softmax(10 * r) @ r, abs=1e-3)


def test_fusion_gates_every_term_with_one_matrix():
    fusion, terms = model.GatedFusion(8, 0.3, adaptive=True).eval(), torch.randn(4, 2, 5, 8)
    close(fusion(terms)[0], sum(sigmoid(dense(fusion.gate, f)) * f for f in terms.numpy()))
    close(model.GatedFusion(8, 0, adaptive=False)(terms)[0], terms.sum(0) / 2)


def test_the_latent_is_two_dense_layers_with_relu():
    latent, x = model.LatentLayers(8, 4, 0.3).eval(), torch.randn(2, 5, 8)
    close(latent(x), dense(latent[3], dense(latent[0], x).clip(0)).clip(0))


def test_the_score_pools_a_bilstm_over_the_observed_steps_and_joins_the_attributes():
    head, z = model.PerformanceHead(3, 2, 0.3).eval(), torch.randn(1, 5, 3)

    def lstm(steps, side):
        w = {
            k: getattr(head.lstm, f"{k}_l0{side}").numpy()
            for k in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        }
        h = c = np.zeros(3)
        for x in steps:
            i, f, g, o = np.split(
                w["weight_ih"] @ x + w["weight_hh"] @ h + w["bias_ih"] + w["bias_hh"], 4
            )
            c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(c)
            yield h

    steps = z[0].numpy()
    h = np.hstack([list(lstm(steps, "")), list(lstm(steps[::-1], "_reverse"))[::-1]])[:4]
    beta = softmax(h @ head.attention.weight[0].numpy())
    score, weights = head(z, torch.tensor([[0.2, 1.0]]), torch.arange(5)[None] < 4)
    close(weights[0], [*beta, 0])
    close(score, sigmoid(dense(head.dense, np.r_[beta @ h, 0.2, 1])))


def test_reconstruction_is_two_transposed_convolutions_inside_a_clip_and_a_dense_layer():
    head, z = model.ReconstructionHead(4, 8, 6), torch.randn(1, 32, 4)
    x = z[0, 16:].numpy()
    for layer in head.convolutions[::2]:
        spread = np.zeros((18, 8))
        for tap in range(3):
            spread[tap : tap + 16] += x @ layer.weight[..., tap].numpy()
        x = (spread[1:-1] + layer.bias.numpy()).clip(0)
    close(head(z)[0, 16:], dense(head.dense, x))


def test_the_loss_weighs_error_reconstruction_and_the_latents_length():
    meetings = [every_stream(0), every_stream(1)]
    network = untrained(meetings, TINY.model_copy(update={"latent_penalty": 0.1}))
    out, labels = network(first_clips(meetings, network)), torch.tensor([0.2, 0.9])
    pooled = [out.pooled[name].numpy() for name in ("ind", "frame", "sig")]
    targets = [
        (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) for x in pooled
    ]
    l1 = np.abs(network.decoder(out.latents).numpy() - np.concatenate(targets, -1)).mean()
    mse, length = ((out.score - labels) ** 2).mean(), (out.latents**2).sum() / (2 * 128)
    close(network.loss(out, labels, 0.04), 0.7 * mse / 0.04 + 0.3 * l1 + 0.1 * length)
