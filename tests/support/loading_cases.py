"""Changes to the tiny config that load files or mark outputs, for both runtimes."""

import torch
from safetensors.torch import save_file

SHAPES = {
    "embed.weight": (12, 16),
    "conv.weight": (16, 16, 3),
    "conv.bias": (16,),
    "norm.weight": (16,),
    "norm.bias": (16,),
    "out.weight": (8, 16),
    "out.bias": (8,),
}


def weights(seed, prefix="", strip=False):
    """Parameters of the tiny model: those under `prefix`, which `strip` removes."""
    generator = torch.Generator().manual_seed(seed)
    state = {name: torch.randn(shape, generator=generator) / 4 for name, shape in SHAPES.items()}
    return {name.removeprefix(prefix * strip): value for name, value in state.items() if name.startswith(prefix)}


def write_files(folder):
    torch.save({"model": weights(1), "epoch": 7, "step": 70}, folder / "whole.pt")
    torch.save({"model": weights(2, "out.", strip=True)}, folder / "out.pt")
    torch.save({"ema": weights(3), "model": {}}, folder / "other.pt")
    torch.save(weights(4), folder / "bare.pt")
    torch.save({"model": weights(5, "conv.")}, folder / "conv.pt")
    torch.save({"model": {name: v for name, v in weights(6).items() if "out." not in name}}, folder / "body.pt")
    save_file(weights(7), folder / "whole.003.safetensors")
    save_file(weights(8, "embed.", strip=True), folder / "embed.safetensors")
    return folder


PRELUDE = """
train, cache_size, num_epochs = {{"class": "HDFDataset", "files": train["files"][:2]}}, "0", 2
FILES = "{}/"
def entry(file, **options):
    return {{"filename": file and FILES + file, **options}}
load_model_post_hooks = [lambda *, model, **_: torch.save(dict(model.state_dict()), "loaded.pt")]
"""
TRAININGS = {
    "first wins": """
preload_from_files = {
    "b": entry("whole.pt", init_for_train=True, ignore_params=["norm.bias"], ignore_missing=True),
    "a": entry("out.pt", prefix="out.", init_for_train=True),
    "0": entry("absent.pt"),
}
""",
    "frozen": """
preload_from_files = {
    "a": entry("embed.safetensors", prefix="embed.", checkpoint_key=None, init_for_train="always"),
    "b": entry("conv.pt", init_for_train=True, ignore_missing=True),
}
""",
    "over an import": """
import_model_train_epoch1 = FILES + "body.pt"
preload_from_files = {"a": entry("out.pt", prefix="out.", init_for_train=True)}
""",
    "made up": """
def make(*, name, shape, preload_model_state, **_):
    if name.startswith("out."):
        return torch.rand(shape) * preload_model_state["conv.bias"][0]
preload_from_files = {
    "a": entry(None, pattern="norm.*", init_for_train=True),
    "b": entry(
        "other.pt",
        checkpoint_key="ema",
        init_for_train=True,
        ignore_params_prefixes=["out.", "conv.b"],
        var_name_mapping={"conv.bias": "norm.weight"},
        custom_missing_load_func=make,
    ),
}
""",
}
FORWARDS = {
    "bare": 'load = FILES + "bare"',
    "safetensors": 'load = FILES + "whole.003.safetensors"',
    "epoch inside": 'load = FILES + "whole.pt"',
    "completed": """
load = FILES + "body.pt"
preload_from_files = {
    "a": entry("out.pt", prefix="out."),
    "b": entry("absent.pt", init_for_train=True),
    "c": entry("embed.safetensors", prefix="embed.", checkpoint_key=None, init_for_train="always"),
}
""",
    "left as it is": 'load, preload_from_files = FILES + "body.pt", {"a": entry(None, prefix="out.")}',
    "no checkpoint": 'preload_from_files = {"a": entry("bare.pt", checkpoint_key=None)}',
}
RECORD = """
import pickle
task = "forward"
time = extern_data["data"]["dims"][1]
class Record(ForwardCallbackIface):
    def init(self, *, model):
        self.seen = []
    def process_seq(self, *, seq_tag, outputs):
        run = rf.get_run_ctx()
        for name, output in outputs.data.items():
            sizes = [None if dim.dyn_size_ext is None else dim.dyn_size_ext.raw_tensor for dim in output.dims]
            facts = (type(seq_tag), type(output.raw_tensor), output.dim, [dim == time for dim in output.dims])
            self.seen.append((seq_tag, name, run.epoch, run.step, facts, sizes, output.raw_tensor))
    def finish(self):
        with open("seen.pickle", "wb") as file:
            pickle.dump(self.seen, file)
forward_callback = lambda: Record()
"""
OUTPUTS = {
    "all kinds": """
forward_data = repr(forward_data)
def forward_step(*, model, extern_data, **_):
    run, letters = rf.get_run_ctx(), extern_data["data"]
    lengths, scores = time.dyn_size_ext.raw_tensor, model(letters.raw_tensor)
    beam, classes = Dim(2, name="beam"), Dim(8, name="classes")
    half = Dim(rf.convert_to_tensor(lengths // 2, dims=[batch_dim]))
    hyps = Dim(rf.convert_to_tensor(torch.stack([lengths, lengths // 5]) - 1 + (lengths < 5), dims=[beam, batch_dim]))
    ragged = Dim(rf.convert_to_tensor(letters.raw_tensor % 4, dims=[batch_dim, time]))
    steps = Dim(rf.convert_to_tensor(torch.tensor(3, dtype=torch.int32)))
    run.mark_as_output(letters, "letters")
    run.mark_as_output(extern_data["seq_tag"], "tag")
    run.mark_as_output(lengths > 9, "is long")
    run.mark_as_output(scores, "padded")
    run.mark_as_output(scores.half().transpose(0, 1), "time major", dims=[time, batch_dim, classes])
    square = scores @ scores[:, : half.get_dim_value()].transpose(1, 2)
    run.mark_as_output(square, "two lengths", dims=[batch_dim, time, half])
    run.mark_as_output(scores[:, : hyps.get_dim_value(), :2].transpose(1, 2), "beam", dims=[batch_dim, beam, hyps])
    run.mark_as_output(scores[..., : ragged.get_dim_value()], "ragged", dims=[batch_dim, time, ragged])
    run.mark_as_output(scores[:, :3, 0], "one length for all", dims=[batch_dim, steps])
    run.mark_as_default_output(rf.convert_to_tensor(scores.permute(2, 1, 0), dims=[classes, time, batch_dim]))
""",
    "announced": """
from returnn.tensor import TensorDict
sort_dataset, max_seq_length, allow_skipping_seqs_in_forward, batch_size_dev = False, 15, True, 50
forward_data = "dev"
model_outputs = TensorDict([
    Tensor("scores", dim=8),
    Tensor("first", shape=()),
    Tensor("letters", [batch_dim, time], "int32", sparse_dim=extern_data["data"]["sparse_dim"]),
])
def forward_step(*, model, extern_data, **_):
    run, scores = rf.get_run_ctx(), model(extern_data["data"].raw_tensor)
    run.expected_outputs["scores"].dims[1].dyn_size_ext.raw_tensor = time.dyn_size_ext.raw_tensor
    run.mark_as_output(scores, "scores")
    run.mark_as_output(scores[:, 0, 0], "first")
    run.mark_as_output(extern_data["data"], "letters")
""",
}
