"""Each part of the paper against an independent statement of it."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture
from torch.nn import functional as F
from torch.testing import assert_close

from ssm_hf.modeling.ablations import ScalarEdges, select_otherwise
from ssm_hf.modeling.interaction import CrossTemporalInteraction
from ssm_hf.modeling.mixture import VARIANCE_FLOOR, fit_mixture, nearest_to_centres
from ssm_hf.modeling.patterns import GatedGraphLayer, VectorEdges
from ssm_hf.modeling.propos import ProPos
from ssm_hf.modeling.scan import running_average
from ssm_hf.modeling.stem import Contrast
from tests.builders import tiny_model


def blobs(seed, clusters, rows=60):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(clusters, 3))[np.sort(rng.integers(clusters, size=rows))] + 0.4 * rng.normal(size=(rows, 3))


def padded(points):
    """The points amid others that the window hides."""
    window = F.pad(torch.ones(len(points), dtype=torch.bool), (5, 2))
    return F.pad(torch.from_numpy(points), (0, 0, 5, 2), value=7.0)[None], window[None, None]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@given(st.integers(0, 99), st.integers(1, 5), st.integers(2, 6))
def test_the_mixture_agrees_with_scikit_learn_from_the_same_start(seed, clusters, steps):
    points = blobs(seed, clusters)
    slices = np.split(points, clusters)
    oracle = GaussianMixture(
        clusters,
        covariance_type="diag",
        reg_covar=VARIANCE_FLOOR,
        max_iter=steps - 1,
        tol=0,
        init_params="random",
        weights_init=np.full(clusters, 1 / clusters),
        means_init=[part.mean(0) for part in slices],
        precisions_init=[1 / (part.var(0) + VARIANCE_FLOOR) for part in slices],
    ).fit(points)
    expected = oracle.predict_proba(points)
    ours = fit_mixture(*padded(points), clusters, steps)
    np.testing.assert_allclose(ours[0, 0, :, 5:-2].T, expected, atol=1e-3)
    distances = np.square((expected.T @ points / expected.sum(0)[:, None])[:, None] - points).sum(-1)
    chosen = nearest_to_centres(*padded(points), ours)[0, 0].numpy() - 5
    np.testing.assert_allclose(distances[range(clusters), chosen], distances.min(1), atol=2e-3)


def test_k_means_agrees_with_scikit_learn_and_medoids_are_central():
    points = blobs(3, 3)
    _, members = select_otherwise("kmeans", *padded(points), torch.tensor([[0]]), 3, 20)
    oracle = KMeans(3, init=np.array([part.mean(0) for part in np.split(points, 3)])).fit(points)
    assert members[0, 0, :, 5:-2].argmax(0).tolist() == oracle.labels_.tolist()
    medoids, members = select_otherwise("kmedoids", *padded(points), torch.tensor([[0]]), 3, 5)
    for medoid, inside in zip(medoids[0, 0], members[0, 0, :, 5:-2].bool().numpy(), strict=True):
        assert medoid - 5 == np.linalg.norm(points[:, None] - points[inside], axis=-1).sum(1).argmin()


def test_sampling_takes_one_row_from_each_time_slice():
    points, window = padded(blobs(0, 1))
    fits, rows = window.expand(1, 200, -1), 16 * torch.arange(200)[None]
    assert (select_otherwise("uniform", points, fits, rows, 3, 1)[0][0, 0] - 5).tolist() == [10, 30, 50]
    drawn = select_otherwise("stratified", points, fits, rows, 3, 1)[0][0] - 5
    assert (drawn // 20 == torch.arange(3)).all()
    assert len(drawn.unique()) > 55


def test_identical_rows_tie_to_the_earliest():
    features = torch.ones(1, 60, 6) + 1e-6 * torch.randn(1, 60, 6)
    rows = tiny_model(memory_rows=23, refit_rows=4)(features, output_memory=True).critical_rows[0]
    assert rows.tolist() == [[max(0, row - row % 4 - 23)] * 4 for row in range(60)]


@pytest.mark.parametrize(("weighting", "heads"), [("kernel", 1), ("log_kernel", 1), ("log_kernel", 4)])
def test_temporal_weighted_attention_follows_the_papers_formula_or_its_text(weighting, heads):
    settings = {"temporal_weighting": weighting, "attention_heads": heads, "delta": 1.5, "memory_rows": 9}
    model, features = tiny_model(preset="paper", **settings), torch.randn(1, 20, 6)
    weights = model(features, output_memory=True).attention[0]
    rows = model.memory.write(model.memory.embedding(features))[0]
    for now in (0, 4, 19):
        seen, each = torch.arange(max(0, now - 9), now + 1), []
        queries = model.memory.compression.attention.query(rows[now]).chunk(heads)
        for head, (query, keys) in enumerate(zip(queries, rows[seen].chunk(heads, 1), strict=True)):
            logits, kernel = keys @ query / len(query) ** 0.5, torch.exp(-(now - seen) / (2 * (1.5 * 2**head) ** 2))
            shares = (logits * kernel).exp() if weighting == "kernel" else logits.exp() * kernel
            each.append(shares / shares.sum())
        assert_close(weights[now], F.pad(torch.stack(each).mean(0), (10 - len(seen), 0)))


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_the_intention_is_the_current_node_of_the_complete_graph(layers):
    patterns, states = tiny_model(preset="paper", graph_layers=layers).memory.patterns, torch.randn(5, 8)
    nodes, edges = states, patterns.edges(states, None, 5)
    for layer in patterns.layers:
        nodes, edges = layer(nodes, edges, ~torch.eye(5, dtype=torch.bool)[..., None])
    assert_close(patterns(states, None), patterns.norm(nodes[-1] + patterns.horizon_queries.weight))


def test_an_edge_depends_on_both_ends_even_with_the_context_held_still():
    torch.manual_seed(0)
    edges, states, push = VectorEdges(8), torch.randn(5, 8), torch.randn(8)
    before = edges(states, None, 5)[0, 1]
    for end in (0, 1):
        moved = states.clone()
        moved[end] += push
        moved[4] -= push
        assert (edges(moved, None, 5)[0, 1] - before).abs().max() > 1e-3


def test_scalar_edges_have_the_papers_values():
    states, ages = torch.tensor([[3.0, 0], [0, 4], [3, 4]]), torch.tensor([6, 2, 0])
    expected = {"direction": [0, 1, 1], "adjacency": [0, 0.6, 0.4], "similarity": [1, 0, 0.6], "change": [0, 5, 4]}
    for kind, first_row in expected.items():
        assert ScalarEdges(kind, 2).weights(states, ages)[0].tolist() == pytest.approx(first_row)


def test_the_gated_layer_equals_a_loop_over_neighbours():
    torch.manual_seed(0)
    layer, nodes, edges = GatedGraphLayer(4, updates_edges=True), torch.randn(3, 4), torch.randn(3, 3, 4)
    new_nodes, new_edges = layer(nodes, edges, ~torch.eye(3, dtype=torch.bool)[..., None])
    (message, d), (own, e) = layer.sender(nodes).chunk(2, -1), layer.receiver(nodes).chunk(2, -1)
    for i in range(3):
        updates = {j: layer.edge(edges[i, j]) + d[j] + e[i] for j in range(3) if j != i}
        gathered = sum(u.sigmoid() * message[j] for j, u in updates.items()) / sum(map(torch.sigmoid, updates.values()))
        assert_close(new_nodes[i], nodes[i] + layer.node_norm(own[i] + gathered).relu(), atol=1e-4, rtol=0)
        for j, update in updates.items():
            assert_close(new_edges[i, j], edges[i, j] + layer.edge_norm(update).relu())


@pytest.mark.parametrize(
    ("case", "present_uses", "future_uses"),
    [
        ("none", "c", "a"),
        ("past_present", "pc", "a"),
        ("past_intention", "c", "pa"),
        ("present_to_intention", "c", "ca"),
        ("intention_to_present", "ca", "a"),
        ("all", "pca", "pca"),
    ],
)
def test_each_interaction_case_joins_the_cues_of_the_papers_table(case, present_uses, future_uses):
    interaction = CrossTemporalInteraction(tiny_model(interaction=case).config)
    cues = torch.randn(4, 8), torch.randn(1, 8), torch.randn(1, 8)
    slopes = torch.autograd.functional.jacobian(interaction, cues)
    for output, expected in enumerate((present_uses, future_uses)):
        assert "".join(name for name, slope in zip("pca", slopes, strict=True) if slope[output].any()) == expected


def test_propos_scatters_prototypes_and_its_target_trails():
    torch.manual_seed(0)
    propos, shares = ProPos(16, 8), torch.eye(2).repeat_interleave(20, 1)[None]
    rows = torch.randn(16) + 0.5 * torch.randn(2, 16).repeat_interleave(20, 0)[None] + 0.05 * torch.randn(1, 40, 16)
    propos.move_target(momentum=0)

    def likeness():
        return F.cosine_similarity(*propos.online(rows)[0].view(2, 20, 8).mean(1), dim=0)

    before, optimiser = likeness(), torch.optim.Adam(propos.parameters(), 0.003)
    for _ in range(200):
        optimiser.zero_grad()
        propos.loss(rows, shares).backward()
        optimiser.step()
        propos.move_target()
    assert before > 0.8 and likeness() < 0
    expected = 0.996 * propos.target[0].weight + 0.004 * propos.online[0].weight
    propos.move_target()
    assert_close(propos.target[0].weight, expected)


def test_the_contrast_adds_the_difference_from_an_exponential_average():
    contrast, frames = (
        Contrast(tiny_model(contrast_rows=5, embedding_layers=1).config, 16).eval(),
        torch.randn(1, 80, 16),
    )
    output, averages = contrast(frames, frames[:, :1])
    expected = torch.tensor(pd.DataFrame(frames[0]).ewm(alpha=0.2, adjust=False).mean().to_numpy(np.float32))[None]
    assert_close(averages, expected)
    mixed = frames + 2 * (frames - expected) @ contrast.mix.weight.T
    assert_close(output, torch.nn.functional.gelu(torch.nn.functional.layer_norm(mixed, [16])))


@given(st.integers(1, 40))
def test_the_running_average_and_its_gradient_equal_a_loop(rows):
    torch.manual_seed(rows)
    inputs = [torch.rand(2, n, 3, dtype=torch.float64, requires_grad=True) for n in (rows, rows, 1)]
    rates, values, before = inputs
    steps = [before[:, 0]]
    for t in range(rows):
        steps.append((1 - rates[:, t]) * steps[-1] + rates[:, t] * values[:, t])
    expected, actual, push = torch.stack(steps[1:], 1), running_average(*inputs), torch.randn_like(values)
    assert_close(actual, expected)
    assert_close(torch.autograd.grad(actual, inputs, push), torch.autograd.grad(expected, inputs, push))
