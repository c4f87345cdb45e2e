"""Searches by inner product with FAISS's exact index. Usage: faiss_flat.py QUERIES.npy ITEMS.npy K"""

import json
import sys
import time

import faiss
import numpy as np


def main() -> None:
    queries, items, k = np.load(sys.argv[1]), np.load(sys.argv[2]), int(sys.argv[3])
    began = time.perf_counter()
    index = faiss.IndexFlatIP(items.shape[1])
    index.add(items)
    scores, _ = index.search(queries, k)
    print(json.dumps({"seconds": time.perf_counter() - began, "total": scores.sum(dtype=np.float64)}))


if __name__ == "__main__":
    main()
