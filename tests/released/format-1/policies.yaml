apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: no-mutable-tags
  annotations:
    policies.kyverno.io/title: No mutable image tags
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      An image with no tag, or with one that is moved to each new build, can change whenever a Pod restarts, and
      cannot be rolled back. An image with a digest passes whatever its tag.
spec:
  background: true
  rules:
    - name: pinned-image
      match:
        any:
          - resources:
              kinds: [Pod]
      validate:
        failureAction: Audit
        message: >-
          Pin each image to a version, such as `app:1.4.2`, or to a digest. An image with no tag, or with `latest`,
          `main`, `master`, `stable` or `nightly`, can change under a running workload.
        # A colon before the first slash is a registry's port. So a tag or digest is a colon after a slash (the first
        # line of each pattern), or a colon in a name that has no slash (the second).
        pattern:
          spec:
            containers:
              - image: >-
                  */*:?* & !*:latest & !*:main & !*:master & !*:stable & !*:nightly |
                  *:?* & !*/* & !*:latest & !*:main & !*:master & !*:stable & !*:nightly
            =(initContainers):
              - image: >-
                  */*:?* & !*:latest & !*:main & !*:master & !*:stable & !*:nightly |
                  *:?* & !*/* & !*:latest & !*:main & !*:master & !*:stable & !*:nightly
            =(ephemeralContainers):
              - image: >-
                  */*:?* & !*:latest & !*:main & !*:master & !*:stable & !*:nightly |
                  *:?* & !*/* & !*:latest & !*:main & !*:master & !*:stable & !*:nightly
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: require-resource-limits
  annotations:
    policies.kyverno.io/title: Require resource limits
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      A container with no memory limit can use up its node and get its neighbours evicted. A CPU limit is not
      required, since CPU is shared by request and a limit only throttles.
spec:
  background: true
  rules:
    - name: memory-limit
      match:
        any:
          - resources:
              kinds: [Pod]
      validate:
        failureAction: Audit
        message: >-
          Set `resources.limits.memory` on every container and init container.
        # To require a CPU limit too, add `cpu: "?*"` beside each `memory`. Ephemeral containers cannot have limits.
        pattern:
          spec:
            containers:
              - resources:
                  limits:
                    memory: "?*"
            =(initContainers):
              - resources:
                  limits:
                    memory: "?*"
