"""What the window's words mean. A heading, a caption or a column with one of these names gets it as its tooltip."""

GLOSSARY = {
    # The pages
    "Network": "The trained model: its layers, its weights, and the shapes of its inputs and outputs.",
    "Repair": "Replacing the layers that a target cannot build, with evidence that the outputs stay the same.",
    "Data": "Example inputs: for fitting int8 to, and for comparing engines with the network.",
    "Train": "Teaching the network your own data, pruning it, or getting it used to int8. It is optional.",
    "Precision": "The number format that an engine computes in. Fewer bits are smaller, often faster, and less exact.",
    "Build": "Turning the network into an engine for one target, precision and batch size.",
    "Measure": "Timing each engine, and comparing its outputs with those of the fp32 network.",
    "Try": "Seeing what the network answers for one picture or one set of values, beside what an engine answers.",
    "Export": "Writing a bundle: an engine with all that it needs to run and test itself without the workbench.",
    # The network
    "Parameters": "The numbers that training has set: weights and biases.",
    "Multiply-adds": "The arithmetic of one sample, counted in multiplications that are each followed by an addition.",
    "ONNX opset": "The version of ONNX's operators that the network is written in.",
    "Shape": "The size of each dimension. A word, such as batch, is a size that is open, and 1:512 is a range.",
    "Recorded outputs": "Inputs and outputs saved where the network was trained. They check the import and each edit.",
    "Cut the network": "Dropping all that comes before or after a layer, which the calling program then does itself.",
    "Blocker": "A layer or an input that keeps the network from building for a target.",
    "Replacement": "Standard layers that take the place of one that a target lacks.",
    "Evidence": "How the outputs compare before and after a change. Unverified means that nothing could be compared.",
    # Data and precision
    "Calibration": "Running typical inputs to find the range of each layer's values, which int8 and fp8 have to cover.",
    "Validation": "The inputs on which each engine is compared with the fp32 network.",
    "Preprocessing": "How an image becomes the network's input. It has to be as it was in training.",
    "Agreement": "How often an engine gives the same class, pixel or box as the fp32 network.",
    "Method": "How int8's range is chosen from the values that calibration saw.",
    "Pin": "Holding a layer in a wider precision than the rest of the engine.",
    "Signal to noise": "The outputs' size over their error's, in decibels. Each 20 dB is ten times less error.",
    "Least cosine": "How nearly an engine's embedding points the same way as the network's, in the worst sample.",
    "Largest error": "The greatest difference between any output value and the fp32 network's.",
    # Training
    "Epochs": "How many times training goes through all of its samples.",
    "Held out": "Samples that training never learns from, so that they can judge it.",
    "Loss": "How far the network's answers are from the right ones. Training makes it smaller.",
    "Augmentation": "Small random changes to the training pictures, so that the network does not learn them by heart.",
    # Engines
    "Engine": "The network made ready for one target, precision and batch size.",
    "Target": "What runs an engine: a runtime such as ONNX Runtime or TensorRT, or generated C, CUDA or GLSL.",
    "Batch": "How many samples one run takes. More raise the throughput, and each waits longer.",
    "Device": "The processor or the GPU that an engine is built for and runs on.",
    "Capability": "NVIDIA's number for a GPU's generation, which decides the precisions that it has.",
    "Accuracy budget": "How far an engine may stray from the fp32 network. A search finds the fastest within it.",
    "Runs in": "The arithmetic that the built engine really uses.",
    "Quality": "How closely an engine follows the network on your data: good, fair, poor, or unchecked.",
    "Layers kept in float": "Those that stay in a wider type, since they have to or the engine would be poor.",
    "Byte input": "The engine takes pictures as uint8, a quarter of the copy, and does the normalization itself.",
    "Plain": "Built with no layer kept in float for accuracy's sake, as a benchmark with random weights needs.",
    "Stale": "The network, data, calibration or pins have changed since it was made. Build it again.",
    # Measurements
    "Latency": "The time of one run.",
    "p50": "Half of the runs were faster than this.",
    "Median time": "Half of the runs were faster than this. It is also called p50.",
    "Worst channel": "The largest error in any channel of an output, as a share of that channel's range.",
    "Runtime overhead": "The memory that a process needs however many engines it loads, such as for libraries.",
    "p99": "One run in a hundred was slower than this.",
    "Threads": "How many threads the engines on the CPU are timed with. Automatic leaves each as it was built.",
    "Top-1": "How often the highest score is that of the labelled class.",
    "Top-5": "How often the labelled class is among the five highest scores.",
    "With copies overlapped": "Samples a second from host to host, if each batch is copied while another is computed.",
    "Copies": "The time that inputs and outputs take to reach the device and come back.",
    "Activations": "The values that pass between layers during a run.",
    "Workspace": "Scratch memory that layers need during a run.",
    "Tensor cores": "The units of an NVIDIA GPU that multiply matrices, in precisions below fp32.",
    "Roofline": "Each layer's speed against the most that the device's arithmetic and memory allow.",
    "Gate": "A check that fails if accuracy, latency or memory has become worse than a saved baseline.",
    "Self-test": "A bundle's run of its engine on stored inputs, compared with the stored outputs.",
}


def meaning_of(words: str) -> str:
    """Of a term, or of a phrase that goes on from one, as “Latency on cpu” does. Empty for other words."""
    term = words
    for joint in (" of ", " on ", " with ", " for "):
        term = term.partition(joint)[0]
    return GLOSSARY.get(term, "")
