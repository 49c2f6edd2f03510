"""The guide to recommendations, in every database."""

import re
import shlex
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import pyarrow as pa

from tests.support.databases import with_printed_queries
from tests.support.events import USERS, shopping

RECIPE = (Path(__file__).parents[2] / "docs/guides/recommendations.md").read_text()
TABLES = """
CREATE OR REPLACE TABLE customers AS SELECT DISTINCT customer AS id, customer || '@example.org' AS email FROM sales;
CREATE OR REPLACE TABLE products AS SELECT DISTINCT product AS id, product::VARCHAR AS name, product % 3 > 0 AS in_stock FROM sales;
CREATE OR REPLACE TABLE orders AS SELECT id, customer AS customer_id, placed AS placed_at FROM sales;
CREATE OR REPLACE TABLE order_items AS SELECT id AS order_id, product AS product_id, 1 + id % 4 AS quantity FROM sales
"""
NODES = """
UNWIND $sales AS s MERGE (c:Customer {id: s.customer, email: s.customer + '@example.org'})
MERGE (p:Product {id: s.product, name: toString(s.product), in_stock: s.product % 3 > 0})
MERGE (c)-[:PLACED]->(o:Order {id: s.id, placed_at: s.placed}) MERGE (o)-[:CONTAINS {quantity: 1 + s.id % 4}]->(p)
"""


def test_from_four_tables_to_a_nightly_list(store, db, cli):
    is_sql = db.connector.language == "sql"

    def sell(count):
        customer, product, day = (column[:count] for column in shopping())
        placed = [datetime(2020, 1, 1) + timedelta(2 * days) for days in day]
        sales = pa.table({"id": range(count), "customer": customer, "product": product - USERS, "placed": placed})
        if is_sql:
            with duckdb.connect(store.address) as connection:
                connection.register("sales", sales).execute(TABLES)
        else:
            store.run(NODES, sales=sales.to_pylist())

    sell(1500)
    train = shlex.split(re.findall(r"```sh\n(.*?)```", RECIPE, re.DOTALL)[not is_sql])
    cli("train", store.address, *train[3:], "--model", "vector", "--dim", 8, "--epochs", 4)
    assert "repeats included" in cli("evaluate", store.address, text=True)
    sell(1560)
    assert cli("refresh", store.address)["arrivals"]["hits_at_10"] > 0.6
    nightly = re.search(rf"```{db.connector.language}\n(.*?)```", RECIPE, re.DOTALL)[1]
    own = [int(row["name"]) for row in store.run(with_printed_queries(db, nightly)) if row["email"] == "0@example.org"]
    assert len(own) == 3 and all(product % 3 and product % 5 == 0 for product in own)  # in stock, and to their taste
