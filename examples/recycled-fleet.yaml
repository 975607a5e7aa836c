# Each server hosts up to three matches, each in a new process. Try it with `lanista dev examples/recycled-fleet.yaml`.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: recycled
spec:
  replicas: 1
  recycle:
    maxMatches: 3
  template:
    spec:
      ports:
        - name: default
          protocol: TCPUDP
          containerPort: 7654
      counters:
        rooms:
          capacity: 10
      template:
        spec:
          containers:
            - name: game
              image: lanista
              imagePullPolicy: IfNotPresent
              # Recycling needs the command: a supervisor starts it.
              command: [lanista, example-game, --port=7654]
