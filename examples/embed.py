"""Turn a file with a text on each line into Parquet shards of sentence embeddings.

    pip install huggingface_hub onnxruntime 'tokenizers>=1'
    python examples/embed.py texts.txt shards/

The model, all-MiniLM-L6-v2 (90 MB), is downloaded on first use. Repeated texts are embedded once.
"""

import argparse
from pathlib import Path

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"


def embeddings(texts, threads):
    """The mean of each text's token vectors, scaled to unit length, as sentence-transformers does it."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.padding = None
    encode = tokenizer.compile().encode
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)
    for text in texts:
        ids = np.array([encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = model.run(None, inputs)[0][0].mean(axis=0)
        yield mean / np.linalg.norm(mean)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("texts", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=500, help="in each shard")
    parser.add_argument("--threads", type=int, default=0, help="0 uses every core")
    args = parser.parse_args(arguments)

    texts = list(dict.fromkeys(filter(None, args.texts.read_text(encoding="utf-8").split("\n"))))
    X = np.stack(list(embeddings(texts, args.threads)))
    vectors = pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])
    table = pa.table({"id": np.arange(len(texts)), "text": texts, "embedding": vectors})
    args.folder.mkdir(exist_ok=True)
    for number, start in enumerate(range(0, len(table), args.rows)):
        pq.write_table(table.slice(start, args.rows), args.folder / f"part-{number}.parquet")


if __name__ == "__main__":
    main()
