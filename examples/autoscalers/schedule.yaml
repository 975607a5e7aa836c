# Keeps a buffer of 10 from 18:00 to midnight on Fridays in Paris, and of 2 at other times.
apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: example
spec:
  fleetName: example
  policy:
    type: Chain
    chain:
      - id: friday
        type: Schedule
        schedule:
          activePeriod:
            timezone: Europe/Paris
            startCron: 0 18 * * FRI
            duration: 6h
          policy:
            type: Buffer
            buffer:
              bufferSize: 10
              maxReplicas: 20
      # Outside its period a schedule asks for nothing, so this is what shrinks the fleet again.
      - id: otherwise
        type: Buffer
        buffer:
          bufferSize: 2
          maxReplicas: 20
