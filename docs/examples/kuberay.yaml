# UNTRIED: a starting point. The image must hold Python, requirements.txt and wmprop.
# The MLflow server must be started with --allowed-hosts mlflow:5000.
# For a gated model, give the head HF_TOKEN from a Secret, and add cluster.share_hub_token=true.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: wmprop
spec:
  entrypoint: >-
    wmprop-sweep -m experiment=paper_mixture model=opt-1.3b cluster.gpus=1
    cache_dir=/data/wmprop-cache tracking.uri=http://mlflow:5000
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    enableInTreeAutoscaling: true
    headGroupSpec:
      template:
        spec:
          containers:
            - name: head
              image: YOUR_IMAGE
              resources:
                limits: {cpu: "8", memory: 32Gi}
              volumeMounts:
                - {name: data, mountPath: /data}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: wmprop}
    workerGroupSpecs:
      - groupName: gpus
        minReplicas: 0
        maxReplicas: 8
        template:
          spec:
            containers:
              - name: worker
                image: YOUR_IMAGE
                resources:
                  limits: {cpu: "4", memory: 48Gi, nvidia.com/gpu: "1"}
      - groupName: cpus  # for editing, scoring and estimating
        minReplicas: 0
        maxReplicas: 8
        template:
          spec:
            containers:
              - name: worker
                image: YOUR_IMAGE
                resources:
                  limits: {cpu: "8", memory: 32Gi}
