"""python export.py FOLDER: writes the ONNX files that are timed in WebAssembly."""

import shutil
import sys

import torch
from huggingface_hub import hf_hub_download
from torch import nn

stages = [[nn.Conv2d(i, o, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)] for i, o in [(1, 32), (32, 64)]]
head = [nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)]
cnn = nn.Sequential(*stages[0], *stages[1], *head).eval()
torch.onnx.export(cnn, (torch.zeros(1, 1, 28, 28),), f"{sys.argv[1]}/cnn.onnx", external_data=False, verbose=False)
shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), f"{sys.argv[1]}/minilm.onnx")
