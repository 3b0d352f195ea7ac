"""The posterior over derivations given evidence, by a beam that merges equivalent states.

The posterior is the policy's probability times exp(-cost). The forward pass keeps the likeliest
states of each step. The backward pass gives each the probability of the evidence that is still to
come, taking a pruned action to be as good as its kept siblings: so where nothing is known the
posterior equals the policy exactly, and pruning teaches nothing.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, inner, kernel
from streaming_bls.policies.search import Scorer, Search, begin, score
from streaming_bls.tasks.evidence import NO_ACTION, Evidence
from streaming_bls.weights.lanes import (
    LANES,
    exp,
    largest,
    load,
    maximum,
    splat,
    store,
    total,
    where,
)
from streaming_bls.weights.rows import Row, softmax

NO_EDGE = -1
_EDGES_PER_NODE = 2

# A node is also a row of `Search.states`.
NODE = np.dtype(
    [
        ("forward", "f8"),  # The probability of getting here, given the evidence so far.
        ("support", "f8"),  # Of the evidence that the next action bears on.
        ("agreement", "f8"),  # The policy's probability of the actions that cost least.
        ("favourite", "f8"),  # And of its best action.
        ("future", "f8"),  # Of the evidence after that action, on average.
        ("mass", "f8"),  # The posterior probability of passing through.
        ("signature", "i8"),
        ("last_edge", "i8"),
    ]
)
EDGE = np.dtype(
    [
        ("share", "f8"),  # Of its source's support.
        ("source", "i4"),
        ("action", "i4"),
        ("target", "i4"),
        ("previous", "i4"),  # The source's edge before this one.
    ]
)


class Lattice(NamedTuple):
    beam: int
    threshold: float  # An action is pruned below this share of its step's best.
    nodes: NDArray[np.void]
    edges: NDArray[np.void]
    first_node: NDArray[np.int64]  # Of each step.
    offers: NDArray[np.void]  # The edges that one step chooses from.
    offer_weights: NDArray[np.float64]
    policy: Row
    posterior: Row


@kernel
def new_lattice(steps: int, width: int, beam: int, threshold: float) -> Lattice:
    rows = np.empty((2, width), np.float32)
    return Lattice(
        beam,
        threshold,
        np.empty(beam * (steps + 2), NODE),
        np.empty(_EDGES_PER_NODE * beam * (steps + 1), EDGE),
        np.empty(steps + 2, np.int64),
        np.empty(beam * width, EDGE),
        np.empty(beam * width),
        rows[0],
        rows[1],
    )


@inlined
def build_lattice(
    search: Search, scorer: Scorer, evidence: Evidence, sentence: int, lattice: Lattice
) -> int:
    """Fill in the lattice of a sentence. Returns the number of nodes that take an action."""
    nodes, first_node = lattice.nodes, lattice.first_node
    steps = begin(search, sentence)
    nodes[0].forward, nodes[0].mass, nodes[0].last_edge = 1, 1, NO_EDGE
    first_node[0], first_node[1] = 0, 1
    edges = int64(0)
    for step in range(steps):
        if first_node[step + 1] - first_node[step] == 1:
            action = search.system.settled_action(search.states, first_node[step], evidence)
            if action != NO_ACTION:
                _follow(search, lattice, step, action, edges)
                edges += 1
                continue
        offers, best = int64(0), 0.0
        for node in range(first_node[step], first_node[step + 1]):
            weigh_actions(search, scorer, evidence, node, lattice)
            offers, best = _offer_edges(lattice, node, offers, best)
        edges = _keep_best(search, lattice, step, offers, best, edges)
    _look_back(lattice, steps)
    for edge in lattice.edges[:edges]:
        source = nodes[edge.source]
        if source.mass > 0:
            flow = source.mass * edge.share * outlook(lattice, edge.target) / source.future
            nodes[edge.target].mass += flow
    return first_node[steps]


@inlined
def outlook(lattice: Lattice, node: int) -> float:
    """The probability of all the evidence from a node on, up to a factor for its step."""
    return lattice.nodes[node].support * lattice.nodes[node].future


@inner
def weigh_actions(
    search: Search, scorer: Scorer, evidence: Evidence, node: int, lattice: Lattice
) -> None:
    """Write the policy at a node, and its posterior given the next action's cost alone."""
    policy, posterior = lattice.policy, lattice.posterior
    mask = search.system.masks[search.system.legal(search.states, node)]
    score(search, scorer, node)
    softmax(scorer.scores, mask, scorer.sharpness, policy)
    search.system.costs(search.states, node, evidence, posterior)
    highest, favourite = splat(-1e30), splat(0)
    for start in range(0, len(mask), LANES):
        gain = where(load(mask, start), splat(0) - load(posterior, start), splat(-1e30))
        store(posterior, start, gain)
        highest, favourite = maximum(highest, gain), maximum(favourite, load(policy, start))
    least_cost, mass = -largest(highest), splat(0)
    for start in range(0, len(mask), LANES):
        weight = load(policy, start) * exp(load(posterior, start) + splat(least_cost))
        store(posterior, start, weight)
        mass = mass + weight
    agreement = total(mass)
    for start in range(0, len(mask), LANES):
        store(posterior, start, load(posterior, start) * splat(1 / agreement))
    lattice.nodes[node].agreement, lattice.nodes[node].favourite = agreement, largest(favourite)
    lattice.nodes[node].support = agreement * (
        math.exp(-min(least_cost, 200.0)) if least_cost else 1
    )


@inlined
def _follow(search: Search, lattice: Lattice, step: int, action: int, index: int) -> None:
    """Give a step's only node one edge, as if the policy were certain of it."""
    source = lattice.first_node[step]
    here, new, edge = lattice.nodes[source], lattice.nodes[source + 1], lattice.edges[index]
    search.system.apply(search.states, source, action, source + 1)
    here.support, here.agreement, here.favourite, here.last_edge = 1, 1, 1, index
    new.forward, new.mass, new.last_edge = 1, 0, NO_EDGE
    edge.source, edge.action, edge.share = source, action, 1
    edge.target, edge.previous = source + 1, NO_EDGE
    lattice.first_node[step + 2] = source + 2


@inlined
def _offer_edges(lattice: Lattice, node: int, offers: int, best: float) -> tuple[int, float]:
    reach = lattice.nodes[node].forward * lattice.nodes[node].support
    for start in range(0, len(lattice.posterior), LANES):
        block_best = reach * largest(load(lattice.posterior, start))
        best = max(best, block_best)
        if block_best <= best * lattice.threshold:
            continue
        for action in range(start, start + LANES):
            weight = reach * lattice.posterior[action]
            if weight > best * lattice.threshold:
                offer = lattice.offers[offers]
                offer.source, offer.action, offer.share = node, action, lattice.posterior[action]
                lattice.offer_weights[offers] = weight
                offers += 1
    return offers, best


@inlined
def _keep_best(
    search: Search, lattice: Lattice, step: int, offers: int, best: float, edges: int
) -> int:
    """Turn the best offers into edges and the next step's nodes. Returns the count of edges."""
    nodes, weights = lattice.nodes, lattice.offer_weights
    first = end = lattice.first_node[step + 1]
    for _ in range(min(offers, _EDGES_PER_NODE * lattice.beam)):
        chosen = 0
        for other in range(1, offers):
            if weights[other] > weights[chosen]:
                chosen = other
        offer, weight = lattice.offers[chosen], weights[chosen] / best
        if weight <= lattice.threshold:
            break
        weights[chosen] = 0
        search.system.apply(search.states, offer.source, offer.action, end)
        signature, target = search.system.signature(search.states, end), first
        while target < end and nodes[target].signature != signature:
            target += 1
        if target == end:
            if end - first == lattice.beam:
                continue
            new = nodes[end]
            new.signature, new.forward, new.mass, new.last_edge = signature, 0, 0, NO_EDGE
            end += 1
        nodes[target].forward += weight
        edge, source = lattice.edges[edges], nodes[offer.source]
        edge.source, edge.action, edge.share = offer.source, offer.action, offer.share
        edge.target, edge.previous = target, source.last_edge
        source.last_edge = edges
        edges += 1
    lattice.first_node[step + 2] = end
    return edges


@inlined
def _look_back(lattice: Lattice, steps: int) -> None:
    nodes, first_node = lattice.nodes, lattice.first_node
    for node in nodes[first_node[steps] : first_node[steps + 1]]:
        node.support = node.future = 1
    for step in range(steps - 1, -1, -1):
        level = nodes[first_node[step] : first_node[step + 1]]
        only = level[0].last_edge if len(level) == 1 else NO_EDGE
        if only != NO_EDGE and lattice.edges[only].previous == NO_EDGE:
            level[0].future = outlook(lattice, lattice.edges[only].target)
            level[0].support = 1 / level[0].future
            continue
        reached = ahead = 0.0
        for node in level:
            kept = future = 0.0
            index = node.last_edge
            while index != NO_EDGE:
                edge = lattice.edges[index]
                kept += edge.share
                future += edge.share * outlook(lattice, edge.target)
                index = edge.previous
            if kept > 0:
                node.future = future / kept
                reached += node.forward * node.support
                ahead += node.forward * node.support * node.future
        highest = 0.0
        for node in level:
            if node.last_edge == NO_EDGE:
                node.future = ahead / reached
            highest = max(highest, node.support * node.future)
        # Scaling a step's supports keeps long sentences in range, and cancels in every ratio.
        for node in level:
            node.support = max(node.support / highest, 1e-100 / node.future)
