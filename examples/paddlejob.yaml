# Two servers and four trainers under Kubeflow's training operator, which sets the variables that give
# each pod its role. First:
#   kubectl create secret generic ctr-token --from-literal=token="$(head -c 32 /dev/urandom | base64)"
# The image needs only the static binary: `FROM scratch` and `COPY dist/sculler /sculler`.
apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata:
  name: ctr
spec:
  paddleReplicaSpecs:
    Master: # the servers
      replicas: 2
      restartPolicy: OnFailure
      template: &pod
        spec:
          containers:
            - name: paddle # the operator looks for this name
              image: registry.example.com/sculler:0.1.0
              command: [/sculler, train]
              args: [--net, /job/ctr-dnn.net, --train-data, /job/train, --test-data, /job/test, --out, /job/out]
              ports:
                - { name: master, containerPort: 36543 }
              env:
                - name: SCULLER_TOKEN
                  valueFrom:
                    secretKeyRef: { name: ctr-token, key: token }
              volumeMounts:
                - { name: job, mountPath: /job }
          volumes:
            # Checkpoints must outlive a pod. Here one ReadWriteMany claim holds them, the net and the data.
            - name: job
              persistentVolumeClaim: { claimName: ctr }
    Worker: # the trainers
      replicas: 4
      restartPolicy: OnFailure
      template: *pod
