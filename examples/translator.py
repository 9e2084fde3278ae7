"""A small transformer that translates digits into German number words.

German says the units before the tens (342 is "drei hundert zwei und vierzig"), so the decoder has to attend
to the digits out of order. Each output word is a multinomial logistic regression on the decoder's state.
"""

import ogive.deep as torch
from ogive.deep import nn
from ogive.deep.nn.utils.rnn import pad_sequence

UNITS = "null ein zwei drei vier fünf sechs sieben acht neun"
TEENS = "zehn elf zwölf dreizehn vierzehn fünfzehn sechzehn siebzehn achtzehn neunzehn"
TENS = "zwanzig dreißig vierzig fünfzig sechzig siebzig achtzig neunzig"
WORDS = f"{UNITS} {TEENS} {TENS} eins und hundert <start> <end> <pad>".split()
START, END, PAD = (WORDS.index(token) for token in ("<start>", "<end>", "<pad>"))
WIDTH, MAX_LENGTH, STEP_COUNT = 32, 7, 500


def spell_number(number):
    """The German words for a number from 1 to 999."""
    hundreds, rest = divmod(number, 100)
    tens, units = divmod(rest, 10)
    words = [WORDS[hundreds], "hundert"] if hundreds else []
    if tens >= 2:
        return words + ([WORDS[units], "und"] if units else []) + [TENS.split()[tens - 2]]
    return words + ([] if rest == 0 else ["eins" if rest == 1 else WORDS[rest]])


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.digit_embedding, self.word_embedding = nn.Embedding(10, WIDTH), nn.Embedding(len(WORDS), WIDTH)
        self.positions = nn.Parameter(torch.randn(MAX_LENGTH, WIDTH))
        self.transformer = nn.Transformer(WIDTH, 4, 1, 1, 64, dropout=0.0, batch_first=True)
        self.regression = nn.Linear(WIDTH, len(WORDS))

    def forward(self, digits, words):
        source = self.digit_embedding(digits) + self.positions[: digits.shape[1]]
        target = self.word_embedding(words) + self.positions[: words.shape[1]]
        causal_mask = nn.Transformer.generate_square_subsequent_mask(words.shape[1])
        return self.regression(self.transformer(source, target, tgt_mask=causal_mask))

    @torch.no_grad()
    def translate(self, digits):
        """Greedy decoding: each step appends the most probable word."""
        words = torch.full((len(digits), 1), START)
        for _ in range(MAX_LENGTH - 1):
            words = torch.column_stack([words, self(digits, words)[:, -1].argmax(1)])
        return [" ".join(WORDS[i] for i in row[1:]).partition(" <end>")[0].split() for row in words.tolist()]


torch.manual_seed(0)
numbers = (torch.randperm(999) + 1).tolist()
digits = torch.tensor([[int(digit) for digit in f"{number:03}"] for number in numbers])
sentences = [torch.tensor([START, *map(WORDS.index, spell_number(number)), END]) for number in numbers]
targets = pad_sequence(sentences, batch_first=True, padding_value=PAD)
training_count = 800

model = Translator()
criterion, optimizer = nn.CrossEntropyLoss(ignore_index=PAD), torch.optim.AdamW(model.parameters())
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.01, total_steps=STEP_COUNT)
for step in range(1, STEP_COUNT + 1):
    batch = torch.randint(training_count, (48,))
    logits = model(digits[batch], targets[batch, :-1])
    loss = criterion(logits.flatten(0, 1), targets[batch, 1:].flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    schedule.step()
    if step % 100 == 0:
        print(f"step {step}: training loss {loss:.4f}")

results = list(zip(numbers[training_count:], model.eval().translate(digits[training_count:])))
for number, words in results[:4]:
    print(f"{number}: {''.join(words)}")
print(f"held-out accuracy {sum(words == spell_number(n) for n, words in results) / len(results):.4f}")
