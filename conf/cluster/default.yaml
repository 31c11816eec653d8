address: null      # null: RAY_ADDRESS, else a private Ray on this machine
gpus: auto         # per generation actor; auto: 1 if the cluster has a GPU, else 0
cpus: null         # of the private Ray; null: all
wait_seconds: 600  # how long to wait for a node that can take the work
share_hub_token: false  # true: the nodes of cluster.address get your hub token, for gated models
