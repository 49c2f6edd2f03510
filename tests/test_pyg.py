import pyarrow as pa
import pytest
import torch
from torch_geometric.loader import NodeLoader
from torch_geometric.sampler import BaseSampler, NeighborSampler, SamplerOutput

import gdbembed
from tests.support.graphs import communities, edge_set, shopping_edges

pytestmark = pytest.mark.filterwarnings("ignore:.*pyg-lib")


class Incoming(BaseSampler):
    """The seeds and all their sources. PyG's own samplers need an extension that PyPI does not have."""

    def __init__(self, graph_store):
        self.row, self.colptr, _ = graph_store.csc()

    sample_from_edges = None

    def sample_from_nodes(self, index):
        sources = [self.row[self.colptr[node] : self.colptr[node + 1]] for node in index.node]
        col = torch.arange(len(sources)).repeat_interleave(torch.tensor(list(map(len, sources))))
        row = len(sources) + torch.arange(len(col))
        return SamplerOutput(torch.cat([index.node, *sources]), row, col, None, metadata=(index.input_id, None))


def test_a_pyg_loader_gets_each_edge_once_with_the_boxes_of_its_ends():
    embedding = gdbembed.train(communities(), "vbc-box", dim=4, epochs=2)
    stores, seen = gdbembed.pyg_stores(embedding), []
    stores[0].put_tensor(torch.arange(120) % 3, group_name=None, attr_name="y", index=None)
    for batch in NodeLoader(stores, Incoming(stores[1]), input_nodes=torch.arange(120), batch_size=50):
        seen += map(tuple, batch.n_id[batch.edge_index].T.tolist())
        assert torch.equal(batch.lo, torch.tensor(embedding.values["lo"][batch.n_id]))
        assert torch.equal(batch.x, torch.cat([batch.lo, batch.hi, batch.code], dim=1))
        assert torch.equal(batch.y, batch.n_id % 3)
    assert sorted(seen) == sorted(edge_set(embedding.graph))


def test_changing_a_store_leaves_the_embedding_alone():
    embedding = gdbembed.train(communities(), "euclidean", dim=4, epochs=2)
    features, edges = gdbembed.pyg_stores(embedding)
    before = embedding.values["point"].copy()
    features.get_tensor(None, "point", None).zero_()
    features.update_tensor(torch.ones(2, 4), None, "point", torch.tensor([3, 5]))
    assert features.get_tensor(None, "point", slice(3, 5)).tolist() == [[1] * 4, before[4].tolist()]
    assert (embedding.values["point"] == before).all()
    assert features.get_tensor_size(None, "x") == (120, 4) and features.get_tensor_size(None, "x", [1, 2]) == (2, 4)
    assert features.remove_tensor(None, "x", None) and edges.remove_edge_index(None, "coo")
    assert [attr.attr_name for attr in features.get_all_tensor_attrs()] == ["point"] and not edges.get_all_edge_attrs()


def test_a_published_typed_graph_has_a_group_for_each_type(duckdb_store):
    with gdbembed.connect(duckdb_store.address) as db:
        src, dst = zip(*shopping_edges())
        source = db.import_edges(pa.table({"src": src, "dst": dst}))
        graph = db.read(**source, src_type="user", dst_type="product")
        db.publish(gdbembed.train(graph, "gumbel-box", dim=3, epochs=2))
        features, edges = stores = gdbembed.pyg_stores(db.load())
    users, products = edges.get_edge_index(("user", "to", "product"), "coo")
    named = zip(
        features.keys("user").take(users.numpy()).to_pylist(),
        features.keys("product").take(products.numpy()).to_pylist(),
    )
    assert sorted(named) == shopping_edges()
    assert features.get_tensor_size("product", "x") == (30, 6)
    assert NeighborSampler(stores, [5]).num_nodes == {"user": 40, "product": 30}
