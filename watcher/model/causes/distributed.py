"""Several ranks or workers: first mistakes in the setup, then what one says when another has died."""

from watcher.model.causes import Cause, Depth, Tip
from watcher.model.causes.common import RESUME, SLOW_PHASES, WAITED

_TIMED_OUT = (
    *WAITED,
    Tip(
        "no step was made, so test the link between the GPUs: try NCCL_P2P_DISABLE=1, "
        "or name the interface in NCCL_SOCKET_IFNAME",
        unless=(*SLOW_PHASES, "trained", "ascend", "tpu"),
    ),
    Tip(
        "look at the rank that was silent, not at those that waited: work on rank 0 alone, or uneven batches",
        unless=("tokenising", "loading"),
    ),
    Tip(
        "with ZeRO-3 or FSDP, every rank must run the same layers: keep a mixture of experts whole "
        "(set_z3_leaf_modules), and mix no batches with and without images",
        when=("zero_3", "training"),
    ),
    Tip("raise the timeout last", unless=SLOW_PHASES),
)

CAUSES = (
    Cause(
        "distributed",
        "the vLLM server cannot be reached",
        fragments=("vllm server can't be reached",),
        advice=(
            'start the server first, on GPUs of its own, and check its host and port; or use vllm_mode="colocate"',
        ),
        examples=("ConnectionError: The vLLM server can't be reached at 0.0.0.0:8000 after 120.0 seconds.",),
        look_alikes=("Server is up!",),
    ),
    Cause(
        "distributed",
        "the ranks' port is taken",
        fragments=("server socket has failed to listen", "address already in use", "eaddrinuse"),
        advice=("choose a free --master_port, or end what is left of an earlier run",),
        examples=("RuntimeError: The server socket has failed to listen on any local network address.",),
        look_alikes=("The client socket has failed to connect to [localhost]:29500 (errno: 99).",),
    ),
    Cause(
        "distributed",
        "it was not started as one of several ranks",
        fragments=("error initializing torch.distributed", "process group has not been initialized"),
        advice=(
            "start it with torchrun or another launcher; on one GPU, turn off what needs several, "
            "such as SyncBatchNorm",
        ),
        examples=("ValueError: Default process group has not been initialized",),
        look_alikes=("process group initialized",),
    ),
    Cause(
        "distributed",
        "the ranks could not meet",
        fragments=(
            "client socket has timed out",
            "clients joined",
            "rendezvoustimeouterror",
            "rendezvousconnectionerror",
            "timed out initializing process group",
        ),
        advice=("check that every node started, and that each can reach the master's address and port",),
        examples=("DistStoreError: Timed out after 901 seconds waiting for clients. 1/2 clients joined.",),
        look_alikes=("The client socket has failed to connect to [localhost]:29500 (errno: 99).",),
    ),
    Cause(
        "distributed",
        "the hosts could not meet",
        fragments=("pjrt_client_connect", "coordinationservice/registertask"),
        advice=(
            "start the same program on every host at once, each with its own process id and the coordinator's address",
        ),
        examples=("XlaRuntimeError: DEADLINE_EXCEEDED: Barrier timed out. Barrier_id: PjRT_Client_Connect.",),
        look_alikes=("PjRT client created",),
    ),
    Cause(
        "distributed",
        "Ray could not start its workers",
        fragments=(
            "unable to register worker with raylet",
            "failed to register worker",
            "current node timed out during startup",
        ),
        advice=(
            "give ray.init no more CPUs (num_cpus) than the job really has, and end an earlier Ray with `ray stop`",
        ),
        examples=(
            "Failed to register worker to Raylet: IOError: [RayletClient] Unable to register worker with raylet.",
        ),
        look_alikes=("Started a local Ray instance.",),
    ),
    Cause(
        "distributed",
        "two ranks share a GPU",
        fragments=("duplicate gpu detected", "same cuda device for multiple distinct"),
        advice=(
            Tip("give the vLLM server and the trainer different GPUs, with CUDA_VISIBLE_DEVICES", when="vllm"),
            "give each rank a card of its own: start no more ranks than there are GPUs",
        ),
        examples=("Duplicate GPU detected : rank 1 and rank 0 both on CUDA device 40",),
        look_alikes=("GPU detected: A100",),
        misleads=True,
    ),
    Cause(
        "distributed",
        "NCCL has too little shared memory",
        fragments=("shared memory segment /dev/shm/nccl",),
        advice=("enlarge /dev/shm (docker run --shm-size=8g, or --ipc=host)",),
        examples=("Error while creating shared memory segment /dev/shm/nccl-Ab1 (size 9637888)",),
        look_alikes=("via SHM/direct",),
        misleads=True,
    ),
    Cause(
        "distributed",
        "NCCL could not be set up",
        fragments=("ncclinvalidusage", "ncclunhandledcudaerror", "ncclinternalerror", "nccl error: invalid usage"),
        advice=(
            Tip("give the vLLM server and the trainer different GPUs, with CUDA_VISIBLE_DEVICES", when="vllm"),
            "give each rank a card of its own, and check the network interface (NCCL_SOCKET_IFNAME)",
            "NCCL_DEBUG=INFO shows the rest",
        ),
        examples=("ncclInvalidUsage: This usually reflects invalid usage of NCCL library.",),
        look_alikes=("NCCL INFO NET/Plugin: No plugin found",),
        misleads=True,
    ),
    Cause(
        "distributed",
        "DDP found unused or reused parameters",
        fragments=("expected to have finished reduction", "mark a variable ready only once"),
        advice=("freeze unused parameters or set find_unused_parameters=True; checkpoint with use_reentrant=False",),
        examples=("RuntimeError: Expected to mark a variable ready only once.",),
        look_alikes=("find_unused_parameters=True was specified in DDP constructor",),
        misleads=True,
    ),
    Cause(
        "distributed",
        "the ranks do not run the same thing",
        fragments=(
            "ddp expects same model across all ranks",
            "mismatch between collectives on ranks",
            "disagreement between rank",
        ),
        advice=(
            "every rank must build the same model and take the same branches; see whether one failed or lagged earlier",
        ),
        examples=("RuntimeError: DDP expects same model across all ranks, but Rank 1 has 12 params",),
        look_alikes=("same model on all ranks",),
    ),
    Cause(
        "distributed",
        "Ray has too few GPUs for the job",
        fragments=("total available gpus…less than total desired",),
        advice=("ask for no more GPUs and nodes than `ray status` shows (trainer.n_gpus_per_node and trainer.nnodes)",),
        examples=("ValueError: Total available GPUs 4 is less than total desired GPUs 8",),
        look_alikes=("Total available GPUs 8",),
    ),
    Cause(
        "distributed",
        "a collective operation timed out",
        fragments=(
            "caught collective operation timeout",
            "watchdog got stuck",
            "taking the entire process down",
            "timed out waiting…for recv",
            "timed out waiting…for send",
            "flight recorder dump signal",
        ),
        advice=_TIMED_OUT,
        examples=("[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE)",),
        look_alikes=("TORCH_NCCL_HEARTBEAT_TIMEOUT_SEC: 600",),
        alone="fatal",
        depth=Depth.SYMPTOM,
        general=True,
        misleads=True,
    ),
    Cause(
        "distributed",
        "a rank waited too long for the others",
        fragments=(
            "socket timeout",
            "wait timeout after",
            "monitoredbarrier",
            "barrier timed out",
            "deadline_exceeded…barrier",
        ),
        advice=(*WAITED, Tip("see what rank 0 was doing; if it was only slow, raise the timeout", unless=SLOW_PHASES)),
        examples=("RuntimeError: store->get('0') got error: Socket Timeout",),
        look_alikes=("timeout: 1800",),
        depth=Depth.SYMPTOM,
        misleads=True,
    ),
    Cause(
        "distributed",
        "the link to the vLLM server failed",
        fragments=("nccl error",),
        advice=(
            "restart the vLLM server: it keeps its link to an earlier trainer",
            "give the server and the trainer different GPUs, with CUDA_VISIBLE_DEVICES",
        ),
        examples=("trl/extras/vllm_client.py in init_communicator\nRuntimeError: NCCL error: unhandled system error",),
        look_alikes=("NCCL error: unhandled system error",),
        within=("vllm_client",),
        misleads=True,
    ),
    Cause(
        "distributed",
        "a host stopped answering",
        fragments=("coordination service…heartbeat timeout", "stopped sending heartbeats"),
        advice=("find the host that died first, or was preempted; its own log has the cause", *RESUME),
        examples=("task:37 has been set to ERROR in coordination service: UNAVAILABLE: Task 37 heartbeat timeout.",),
        look_alikes=("heartbeat_timeout: 100",),
        alone="hint",
        depth=Depth.SYMPTOM,
        misleads=True,
    ),
    Cause(
        "distributed",
        "a rank lost its peers",
        fragments=(
            "ncclremoteerror",
            "ncclsystemerror",
            "nccl error",
            "communicator was aborted",
            "connection closed by peer",
            "gloo…connection reset",
            "failed to recv, got 0 bytes",
            "distbackenderror",
            "distnetworkerror",
            "diststoreerror",
            "distributed service detected fatal",
            "rccl error",
        ),
        advice=(
            "find the rank or the node that died first; its own log has the cause",
            Tip(
                "if none did, check the network: NCCL_DEBUG=INFO, and the interface in NCCL_SOCKET_IFNAME",
                unless=("tpu", "ascend", "jax"),
            ),
            *RESUME,
        ),
        examples=("RuntimeError: [gloo/transport/tcp/pair.cc:553] Connection closed by peer [127.0.0.1]:28360.",),
        look_alikes=("ConnectionResetError: [Errno 104] Connection reset by peer",),
        depth=Depth.SYMPTOM,
        misleads=True,
    ),
)
