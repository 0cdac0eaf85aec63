"""TRL's DPO, on rows in their own order."""

import copy

from datasets import Dataset
from torch.utils.data import SequentialSampler
from trl import DPOConfig, DPOTrainer


class InOrder(DPOTrainer):
    def _get_train_sampler(self, *_):
        return SequentialSampler(self.train_dataset)


def dpo_losses(model, tokenizer, rows, steps, learning_rate, scratch):
    """Each step's loss, against the model as it starts. Answers end at their end token, which TRL adds."""

    def rendered(row):
        messages = [{"role": "user", "content": row["prompt"]}]
        return row | {"prompt": tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)}

    settings = DPOConfig(
        output_dir=scratch / "trl",
        per_device_train_batch_size=4,
        max_steps=steps,
        learning_rate=learning_rate,
        lr_scheduler_type="constant",
        beta=0.1,
        logging_steps=1,
        save_strategy="no",
        report_to=[],
        bf16=False,
        use_cpu=True,
        gradient_checkpointing=False,
        disable_tqdm=True,
    )
    frozen = copy.deepcopy(model).merge_and_unload()
    data = Dataset.from_list([rendered(row) for row in rows])
    trainer = InOrder(model, ref_model=frozen, args=settings, train_dataset=data, processing_class=tokenizer)
    trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
