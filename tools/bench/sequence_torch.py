"""din.net or sasrec.net in PyTorch, for one pass. Usage: sequence_torch.py din|sasrec TRAIN TEST

Only the steps are timed, on rows that are arrays already. SASRec's loss skips the padding.
"""

import time

import torch
from scores import auc, report
from sequence_data import BATCH_SIZE, DROPOUT, LAST, NEGATIVES, RATE, arguments, recall, table_rows
from torch import Tensor, nn
from torch.nn import functional


def table(rows: int, dim: int, limit: float) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.empty(rows, dim).uniform_(-limit, limit), freeze=False)


def fc(inputs: int, size: int) -> nn.Linear:
    layer = nn.Linear(inputs, size)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def network(inputs: int, first: int, second: int) -> nn.Sequential:
    return nn.Sequential(fc(inputs, first), nn.ReLU(True), fc(first, second), nn.ReLU(True), fc(second, 1))


class Din(nn.Module):
    def __init__(self, users: int, items: int) -> None:
        super().__init__()
        self.users, self.items = table(users, 16, 0.01), table(items, 32, 0.1)
        self.attention, self.top = network(96, 64, 32), network(112, 128, 64)

    def forward(self, user: Tensor, item: Tensor, history: Tensor) -> Tensor:
        candidate, positions = self.items(item), self.items(history)
        query = candidate[:, None].expand_as(positions)
        scores = self.attention(torch.cat([positions, query, positions * query], dim=2))[..., 0]
        interest = (scores.masked_fill(history == 0, -1e9).softmax(dim=1)[:, None] @ positions)[:, 0]
        return self.top(torch.cat([self.users(user), candidate, interest, candidate * interest], dim=1))[:, 0]

    def loss(self, label: Tensor, user: Tensor, item: Tensor, history: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(self(user, item, history), label)


class SasRec(nn.Module):
    def __init__(self, items: int) -> None:
        super().__init__()
        self.items, self.places = table(items, 64, 0.03), table(LAST, 64, 0.01)
        self.joined, self.attended, self.hidden, self.output = (
            fc(64, 192),
            fc(64, 64),
            fc(64, 128),
            fc(128, 64),
        )
        self.norms, self.dropout = nn.ModuleList(nn.LayerNorm(64) for _ in range(3)), nn.Dropout(DROPOUT)

    def forward(self, history: Tensor) -> Tensor:
        x = self.dropout(self.norms[0](self.items(history) + self.places.weight))
        parts = self.joined(x).view(len(x), LAST, 3, 2, 32).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*parts, is_causal=True).transpose(1, 2).flatten(2)
        x = self.norms[1](x + self.dropout(self.attended(attended)))
        return self.norms[2](x + self.dropout(self.output(self.hidden(x).relu_())))

    def loss(self, _label: Tensor, _user: Tensor, _item: Tensor, history: Tensor) -> Tensor:
        has_next = history[:, 1:] != 0
        states, targets = self(history)[:, :-1][has_next], history[:, 1:][has_next]
        negatives = self.items(torch.randint(1, self.items.num_embeddings, (NEGATIVES,)))
        own = (states * self.items(targets)).sum(dim=1, keepdim=True)
        return -torch.cat([own, states @ negatives.T], dim=1).log_softmax(dim=1)[:, 0].sum() / len(history)


def main() -> None:
    net, train, test = arguments()
    torch.manual_seed(0)
    users, items = table_rows(train, test)
    model = Din(users, items) if net == "din" else SasRec(items)
    optimizer = torch.optim.Adam(model.parameters(), lr=RATE, fused=True)
    batches = [list(map(torch.from_numpy, batch)) for batch in train.batches(BATCH_SIZE)]
    model.loss(*batches[0]).backward()
    began = time.perf_counter()
    for batch in batches:
        optimizer.zero_grad()
        model.loss(*batch).backward()
        optimizer.step()
    seconds = time.perf_counter() - began

    _, user, item, history = map(torch.from_numpy, test.arrays())
    with torch.inference_mode():
        if isinstance(model.eval(), Din):
            score = auc(model(user, item, history).numpy(), test.label)
        else:
            queries = model(history)[torch.arange(len(history)), (history != 0).sum(dim=1) - 1]
            score = recall(queries.numpy(), model.items.weight.detach().numpy(), test.item)
    report(len(train.label), seconds, score)


if __name__ == "__main__":
    main()
