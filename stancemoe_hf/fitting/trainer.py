"""One model through Trainer, on its public hooks."""

import functools
import math
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import datasets
import evaluate
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.data import DataLoader
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from ..runtime.devices import any_length_attention, has_fast_bf16, process_state, uses_cpu
from ..runtime.progress import Progress
from ..stats import metrics
from ..stats.logistic import class_weights
from ..store.run_record import FoldResult
from .recipe import Recipe


def fit(
    model: nn.Module,
    recipe: Recipe,
    training: datasets.Dataset,
    validation: datasets.Dataset | None,
    collate: Callable[..., Any],
    progress: Progress,
    seed: int,
) -> FoldResult:
    """Train `model` in place. The result's logits are the last epoch's, which the validation rows did not choose."""
    state = process_state()
    order = None if validation is None else np.argsort(np.array(validation["length"]), kind="stable")
    keeper = _History(model, recipe.patience, progress)
    with tempfile.TemporaryDirectory() as unused, any_length_attention(state.device):
        arguments = TrainingArguments(
            output_dir=unused,
            use_cpu=uses_cpu(),
            bf16=has_fast_bf16(state.device),
            optim="adamw_torch_fused",
            learning_rate=recipe.learning_rate,
            warmup_steps=recipe.warmup,
            num_train_epochs=recipe.epochs_for(len(training)),
            per_device_train_batch_size=math.ceil(recipe.batch_size / state.num_processes),
            per_device_eval_batch_size=recipe.batch_size,
            eval_strategy="no" if validation is None else "epoch",
            logging_strategy="epoch",
            logging_nan_inf_filter=False,
            save_strategy="no",
            seed=seed,
            label_names=["labels"],
            remove_unused_columns=False,
            dataloader_pin_memory=state.device.type == "cuda",
            ddp_find_unused_parameters=False,
            ddp_broadcast_buffers=False,
            disable_tqdm=True,
            report_to="none",
        )
        arguments._n_gpu = min(arguments.n_gpu, 1)  # or one process would multiply the batch by the GPUs that it sees
        arguments.mixed_precision = "bf16" if arguments.bf16 else "no"  # whatever a saved accelerate config says
        trainer = _StanceTrainer(
            model=model,
            args=arguments,
            train_dataset=training,
            eval_dataset=None if validation is None else validation.select(order),
            data_collator=collate,
            compute_metrics=keeper.judge,
            callbacks=[keeper],
            recipe=recipe,
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
    trainer.accelerator.free_memory()
    model.load_state_dict(keeper.weights, strict=False)
    model.eval()
    logits = keeper.logits if order is None else keeper.logits[np.argsort(order)]
    return FoldResult(
        logits, history=keeper.history, best_epoch=keeper.best_epoch if recipe.patience else len(keeper.history)
    )


class StanceScores(evaluate.Metric):
    """A local `evaluate` module, so that nothing is downloaded."""

    def _info(self) -> Any:
        features = datasets.Features({"predictions": datasets.Value("int64"), "references": datasets.Value("int64")})
        return evaluate.MetricInfo("Accuracy and macro precision, recall and F1.", "", features)

    def _compute(self, predictions: list[int], references: list[int]) -> dict[str, float]:
        matrix = metrics.confusion(references, predictions, max(*references, *predictions) + 1)
        return {name: float(value) for name, value in metrics.overall(matrix).items()}


@functools.cache
def _scores() -> StanceScores:
    """One for the process: Python drops a Ctrl-C that arrives while such an object is being deleted."""
    with tempfile.TemporaryDirectory() as unused:  # it makes a folder even when it keeps everything in memory
        return StanceScores(keep_in_memory=True, cache_dir=unused)


def stance_loss(logits: Tensor, labels: Tensor, smoothing: float, weights: Tensor | None = None) -> Tensor:
    """Cross-entropy with label smoothing. `labels` are class ids or probabilities, and `weights` are by class."""
    losses = nn.functional.cross_entropy(logits, labels, label_smoothing=smoothing, reduction="none")
    if weights is not None:
        losses = losses * (labels @ weights if labels.ndim > 1 else weights[labels])
    return losses.mean()


class _StanceTrainer(Trainer):
    def __init__(self, recipe: Recipe, **options: Any) -> None:
        super().__init__(**options)
        self.recipe = recipe
        self.class_weights = None
        if recipe.class_balance:
            weights = class_weights(np.array(self.train_dataset["labels"][:]), recipe.class_balance)
            self.class_weights = torch.tensor(weights, dtype=torch.float32, device=self.args.device)

    def compute_loss(self, model: nn.Module, inputs: dict[str, Tensor], return_outputs: bool = False, **_: Any) -> Any:
        labels = inputs.pop("labels")
        outputs = model(**inputs)
        loss = stance_loss(outputs["logits"], labels, self.recipe.label_smoothing, self.class_weights)
        return (loss, outputs) if return_outputs else loss

    def create_optimizer(self, model: Any = None) -> Any:
        head_rate = self.recipe.head_learning_rate or self.recipe.learning_rate
        trained = {name: p for name, p in self.model.named_parameters() if p.requires_grad}
        groups = [
            {"params": [p for name, p in trained.items() if name.startswith("encoder.")]},
            {"params": [p for name, p in trained.items() if not name.startswith("encoder.")], "lr": head_rate},
        ]
        optimizer_class, options = self.get_optimizer_cls_and_kwargs(self.args)
        self.optimizer = optimizer_class(groups, weight_decay=0.0, **options)
        return self.optimizer

    def get_train_dataloader(self) -> DataLoader:
        size, seed = self.args.train_batch_size, self.args.seed
        sampler = _SimilarLengths(np.array(self.train_dataset["length"]), size * self.args.world_size, seed)
        options = {"collate_fn": self.data_collator, "pin_memory": self.args.dataloader_pin_memory}
        return self.accelerator.prepare(DataLoader(self.train_dataset, size, sampler=sampler, **options))


class _SimilarLengths(torch.utils.data.Sampler[int]):
    """Batches of posts of nearly one length, different in each epoch and in random order."""

    def __init__(self, lengths: NDArray, batch_size: int, seed: int) -> None:
        self.lengths, self.batch_size, self.random = lengths, batch_size, np.random.default_rng(seed)

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[int]:
        rows = self.random.permutation(len(self))
        whole, rest = np.split(rows, [len(self) - len(self) % self.batch_size])
        whole = whole[np.argsort(self.lengths[whole] * self.random.uniform(0.95, 1.05, len(whole)))]
        yield from np.append(self.random.permutation(whole.reshape(-1, self.batch_size)), rest).tolist()


class _History(TrainerCallback):
    """Records each epoch. With `patience`, it stops early and keeps the best epoch's trained weights in memory."""

    def __init__(self, model: nn.Module, patience: int, progress: Progress) -> None:
        self.model, self.patience, self.progress = model, patience, progress
        self.history: list[dict[str, float]] = []
        self.weights: dict[str, Tensor] = {}
        self.logits: NDArray = np.empty(0)
        self.best_f1, self.best_epoch = -1.0, 0
        self.diverged = False

    def judge(self, prediction: Any) -> dict[str, float]:
        logits = prediction.predictions
        scores = _scores().compute(predictions=logits.argmax(1), references=prediction.label_ids)
        self.logits, self.diverged = logits.astype(float), not np.isfinite(logits).all()
        if self.patience and scores["f1"] > self.best_f1:
            self.best_f1, self.best_epoch = scores["f1"], len(self.history)
            self.weights = {name: p.detach().clone() for name, p in self.model.named_parameters() if p.requires_grad}
        return scores

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.progress(state.global_step / state.max_steps)

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" in logs:
            self.history.append({"epoch": len(self.history) + 1, "loss": logs["loss"]})
        elif "eval_f1" in logs:
            self.history[-1] |= {"eval_loss": logs["eval_loss"], "eval_f1": logs["eval_f1"]}
            if self.diverged or 0 < self.patience <= len(self.history) - self.best_epoch:
                control.should_training_stop = True
