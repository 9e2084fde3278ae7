"""word2vec: skip-gram with negative sampling, which is logistic regression on pairs of words.

A pair from the text has the label 1 and a pair with a random context word the label 0. The log odds are the
inner product of two learnt vectors, so words that occur in the same contexts get similar vectors.
"""

import random

import ogive.deep as torch
import ogive.deep.nn.functional as F
from ogive.deep import nn

WINDOW_SIZE, NEGATIVE_COUNT, BATCH_SIZE, STEP_COUNT = 2, 5, 256, 400
TOPICS = [
    ("cat dog fox horse", "the hungry {} runs home|a wild {} sleeps outside|we feed the {} daily"),
    ("bread rice soup cheese", "we cook the {} daily|a warm {} tastes good|they eat fresh {} outside"),
    ("train ship bus truck", "the late {} leaves soon|they drive a {} home|a fast {} carries cargo"),
    ("piano flute drum violin", "they play the {} loudly|a tuned {} sounds good|we practise {} music daily"),
]

random.seed(0)
torch.manual_seed(0)
topic_of = {noun: index for index, (nouns, _) in enumerate(TOPICS) for noun in nouns.split()}
sentences = [
    random.choice(templates.split("|")).format(random.choice(nouns.split())).split()
    for nouns, templates in random.choices(TOPICS, k=2000)
]
vocabulary = sorted({word for sentence in sentences for word in sentence})
pairs = torch.tensor(
    [
        (vocabulary.index(word), vocabulary.index(context))
        for sentence in sentences
        for i, word in enumerate(sentence)
        for j, context in enumerate(sentence)
        if 0 < abs(i - j) <= WINDOW_SIZE
    ]
)
noise_weights = pairs[:, 1].bincount().float() ** 0.75

word_vectors, context_vectors = nn.Embedding(len(vocabulary), 16), nn.Embedding(len(vocabulary), 16)
nn.init.normal_(word_vectors.weight, std=0.1)
nn.init.zeros_(context_vectors.weight)
optimizer = torch.optim.Adam([word_vectors.weight, context_vectors.weight], lr=0.03)
schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.1, STEP_COUNT)
labels = torch.tensor([1.0] + [0.0] * NEGATIVE_COUNT).expand(BATCH_SIZE, -1)
for step in range(1, STEP_COUNT + 1):
    words, contexts = pairs[torch.randint(len(pairs), (BATCH_SIZE,))].unbind(1)
    negatives = torch.multinomial(noise_weights, BATCH_SIZE * NEGATIVE_COUNT, replacement=True)
    candidates = torch.column_stack([contexts, negatives.view(BATCH_SIZE, -1)])
    log_odds = torch.einsum("bd,bkd->bk", word_vectors(words), context_vectors(candidates))
    loss = F.binary_cross_entropy_with_logits(log_odds, labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    schedule.step()
    if step % 100 == 0:
        print(f"step {step}: training loss {loss:.4f}")

unit_vectors = F.normalize(word_vectors.weight.detach())
match_count = 0
for noun, topic in topic_of.items():
    similarities = unit_vectors @ unit_vectors[vocabulary.index(noun)]
    neighbours = [vocabulary[index] for index in similarities.topk(4).indices[1:]]
    match_count += sum(topic_of.get(neighbour) == topic for neighbour in neighbours)
    print(f"{noun}: {', '.join(neighbours)}")
print(f"share of nearest neighbours from the same topic {match_count / (3 * len(topic_of)):.4f}")
