apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: recorded
  namespace: default
  labels:
    app.kubernetes.io/managed-by: devkit
    devkit.dev/run: recorded
    kai.scheduler/queue: team-a
spec:
  entrypoint: python /opt/devkit/job/agent.pyz runner $(until true 2>/dev/null </dev/tcp/localhost/52365; do sleep 0.2; done)
  entrypointNumGpus: 2
  submissionMode: SidecarMode
  backoffLimit: 100
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: '2.61.0'
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        include-dashboard: 'true'
        num-cpus: '0'
        num-gpus: '0'
        object-store-memory: '200000000'
      template:
        spec:
          schedulerName: kai-scheduler
          containers:
          - name: ray
            image: localhost/devkit-workload:1
            command:
            - eval "$(python /opt/devkit/job/agent.pyz prepare)"
            resources:
              requests:
                cpu: 100m
                memory: 1Gi
            env:
            - name: DEVKIT_WORKERS
              value: '1'
            - name: DEVKIT_GPUS_PER_WORKER
              value: '2'
            - name: RAY_AUTH_SKIP_METRICS
              value: '1'
            - name: RAY_enable_worker_prestart
              value: '0'
            - name: RAY_DEDUP_LOGS
              value: '0'
            - name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S
              value: '0'
            - name: DEVKIT_RUN
              value: recorded
            - name: DEVKIT_RUN_DIR
              value: /opt/devkit/run
            - name: DEVKIT_CHECKPOINT_DIR
              value: /opt/devkit/run/checkpoints
            - name: GREETING
              value: é $$HOME
            readinessProbe:
              tcpSocket:
                port: 8265
              periodSeconds: 1
              failureThreshold: 30
            livenessProbe:
              tcpSocket:
                port: 8265
              periodSeconds: 60
              failureThreshold: 1440
            lifecycle:
              preStop:
                exec:
                  command:
                  - python
                  - /opt/devkit/job/agent.pyz
                  - leave
            volumeMounts:
            - name: devkit-job
              mountPath: /opt/devkit/job
            - name: devkit-run
              mountPath: /opt/devkit/run
            - name: devkit-model
              mountPath: /opt/devkit/model
              readOnly: true
            - name: devkit-mount-0
              mountPath: /data
          volumes:
          - name: devkit-job
            configMap:
              name: recorded-devkit
          - name: devkit-run
            hostPath:
              path: /opt/devkit/runs/recorded
              type: Directory
          - name: devkit-model
            hostPath:
              path: /opt/devkit/model
              type: Directory
          - name: devkit-mount-0
            hostPath:
              path: /data
              type: Directory
        metadata:
          labels:
            devkit.dev/run: recorded
    workerGroupSpecs:
    - groupName: workers
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams:
        num-cpus: '2'
        node-manager-port: '6380'
        object-store-memory: '805306368'
      template:
        spec:
          schedulerName: kai-scheduler
          containers:
          - name: ray
            image: localhost/devkit-workload:1
            command:
            - eval "$(python /opt/devkit/job/agent.pyz prepare)"
            resources:
              requests:
                cpu: 250m
                memory: 3Gi
                nvidia.com/gpu: 2
              limits:
                memory: 3Gi
                nvidia.com/gpu: 2
            env:
            - name: DEVKIT_WORKERS
              value: '1'
            - name: DEVKIT_GPUS_PER_WORKER
              value: '2'
            - name: RAY_AUTH_SKIP_METRICS
              value: '1'
            - name: RAY_enable_worker_prestart
              value: '0'
            - name: RAY_DEDUP_LOGS
              value: '0'
            - name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S
              value: '0'
            - name: RAY_OVERRIDE_RESOURCES
              value: '{"devkit-worker": 1}'
            - name: DEVKIT_RUN
              value: recorded
            - name: DEVKIT_RUN_DIR
              value: /opt/devkit/run
            - name: DEVKIT_CHECKPOINT_DIR
              value: /opt/devkit/run/checkpoints
            - name: GREETING
              value: é $$HOME
            readinessProbe:
              tcpSocket:
                port: 6380
              periodSeconds: 1
              failureThreshold: 30
            livenessProbe:
              tcpSocket:
                port: 6380
              periodSeconds: 60
              failureThreshold: 1440
            lifecycle:
              preStop:
                exec:
                  command:
                  - python
                  - /opt/devkit/job/agent.pyz
                  - leave
            volumeMounts:
            - name: devkit-job
              mountPath: /opt/devkit/job
            - name: devkit-run
              mountPath: /opt/devkit/run
            - name: devkit-model
              mountPath: /opt/devkit/model
              readOnly: true
            - name: devkit-mount-0
              mountPath: /data
          tolerations:
          - key: nvidia.com/gpu
            operator: Exists
            effect: NoSchedule
          volumes:
          - name: devkit-job
            configMap:
              name: recorded-devkit
          - name: devkit-run
            hostPath:
              path: /opt/devkit/runs/recorded
              type: Directory
          - name: devkit-model
            hostPath:
              path: /opt/devkit/model
              type: Directory
          - name: devkit-mount-0
            hostPath:
              path: /data
              type: Directory
        metadata:
          labels:
            devkit.dev/run: recorded
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: recorded-devkit
  namespace: default
  labels:
    app.kubernetes.io/managed-by: devkit
    devkit.dev/run: recorded
data:
  job.json: '{"command": ["python", "train.py", "--lr", "2e-5"], "workdir": null, "python_bin": null, "setup": "export READY=yes", "image": "localhost/devkit-workload:1", "timeout": 600.0, "nodes": 2, "kuberay_retries": false, "report_to": null, "readings": {"prometheus": "http://10.244.0.1:9090", "queries": ["kai_queue_allocated_gpus{queue_metadata_name=\"team-a\"}", "kai_queue_fair_share_gpu{queue_metadata_name=\"team-a\"}", "kai_queue_deserved_gpus{queue_metadata_name=\"team-a\"}", "kai_pod_group_evicted_pods_total{namespace=\"default\",podgroup=~\"(pg-)?recorded-([-0-9a-f]{36}|pair-.*)\"}", "kai_e2e_scheduling_latency_milliseconds", "DCGM_FI_DEV_GPU_UTIL{namespace=\"default\",pod=~\"recorded.*\"}"], "scrape": []}, "gym": null}'
binaryData:
  agent.pyz: UEsDBBQAAAAIAAAAIQDCcLvKSQAAAFgAAAALAAAAX19tYWluX18ucHnLzC3ILypRyARTOZlJOgrFlcVccK4ehBWfm59SmpOqoZ6SWpadWRKfmJ6aV6KnrqANUq2XWJRepleQX6BhqKmpl5uYmaehyQUAUEsDBBQAAAAIAAAAIQCG49JtmwAAAL4AAAAYAAAAZGV2a2l0X2FnZW50L19faW5pdF9fLnB5JY49D8IgGIT3/ooLi4thcdLNqNHBRuPH3rctLRgKBLAGf720rndPnjvG2EloJ3xAlBTh3wbKgEyCGqgXmxwLhEimJd9Cq9qTTyBtjVhmrJ3Ra4rSGnTeDljxNS+KhxQJ0dMo9OzDy9aLgJ01nepLcqCArAD5Rqoxqz5SNXKaD1NVub8xPzCRu/RFedk/zwdsb8c757ziBWOs+AFQSwMEFAAAAAgAAAAhANrvR1ERAwAAqAcAABcAAABkZXZraXRfYWdlbnQvYXR0ZW1wdC5weY1VTW/bMAy9+1cQ3kVuXQ27BuiA7rLLsB7WWxEYikXXamzJ00faoOh/H+WPRMlSoDokNk2Rj++JVJ7n9xpBeI/94OkfBDybzQqUd9CZpxKElmRzveg6sFgbK8E00JoXcoEX1J7neZ5ljTU9VFUTfLBYVaD6wViKprXxwiujXZbNtmdn9PLs9m559KrHKYzfD0o/LSHu9H4OzxeTFK7dGGFlGcGW4LyxmGVZ3Qnn4G4qZpUBLYkNwVJa+apiDrumJJOrrdqgXIFUtX903pYxy7qAm+/w22ictsYVd/AxPNxOabhp2CFCcXCcqHHkxQ62uGKxvDNCOubx1RfQGAta9FhCfAelkxzcopCs4IoKcKwA1Yyu9FFY716Ub1k+S3WTH3MXp3BR2E6hjYCJLJRsxlbCFve3neg3Usx4V/P/Y65Dv0Gbr89iTWYK1aFmafQCruHbqe8S8pRU2vt2wsiSapVmKE9dSNVKSXI5KM0nEyvOPEdqMLrG88PjT+rzfgqxGoRvD0r+uv/5B75Cc+D0LUH0Tqo95WfbHdYWfVSZ4PDprdqJLiDJlR0O3Aaf1ETXR0dqBMIHYWMD9VupLMNX5XxltrcPNmBxyd2bULfs7JMTO0xsg1XasyZ/lLjbKr+esMSWXXr8pMi8hKYLrp2SAnyhXm+No86mwwbawM50oUeIB9MRbdIEf6wTtZx76uqqEbV3qyj5hZr/Q0U7P4npQrVzsuTTKGdLo6oyO7SpFCTiDDG2G505by/gk8KLWVSLkoKPzVqeql5w1LWRKdsjS4lCZqA2ycUmL0A4aFSX5IgrWviLpf5mMWVSwd7xiV2+CU2D9pNeI1FpvSNBn9Ik6VkeBkqEbPQvYXqTt0lHncswEr5FHCovVMeOFFx0nGr5qM/iiCTNx0kpQz84lkAr0trIoqWrgkN57K6Gpqs/lkW30Y89xNtqzuY4PFANcdL6FuFvwIAgDTo63h5qE+YrbAmQjM/Qs2U+zpzka7g5zMxl9qzHoT5fjstAX+ZkckPQ1agnuGxJcp2OLQqdVJ7EL7J/UEsDBBQAAAAIAAAAIQCjznAJcgEAALICAAAYAAAAZGV2a2l0X2FnZW50L2NsdXN0ZXJzLnB5fVHBagIxEL3vVwxzcsHqXbBQpIcWqlB6K2XNuhON7iaSzFLE+u+dJKvYS3PJZvbNm/feIOLKEuxUq8FpUHBUxs9gvXx6e16DCVJ5V6dF2wcmPwZlG1h7ddq7OkwzhncEm957sgybjMtM0vfq6gkiFoX2roOq0j33nqoKTHd0noXOOlZsnA0DZnLoa7r+XrRGWMewqvdFUTSkRR3vKqdHUe8MAvsSHh7jPStAjifht9mN0emeBFaew7fh3QivyrEEagOBjpVBdJieI/6Cw6jB02iTRMxuYv6OFmnwA0tnKSsQty8c/mTW25ZCAMPSGsAKFJyX2BTHfGsydgsNtcTUpLAijXa9JD2HPHyyJR7dWy/LhBKLGRjXkr4+8WBsg18wnwPmBWAWFo9VHQlpQiZOlHC4DziG86XMFX9TvhQ0lrfmfyRF3rKMctKEFG2M5H4n8Z0QjgcqCQGTb1n/h+lItHRHBGOvVjpi1ShWYidvK5aLX1BLAwQUAAAACAAAACEAe4AuVPsCAABZBQAAGQAAAGRldmtpdF9hZ2VudC9kYXNoYm9hcmQucHlllG9v2zYQxt/rUxzYF5EAV046dBsMeIM7uG2Sws4cN8NgGAJtnSI2NKmSpySe4e++o/4kaSoD0UWk+Dz340MJIf4pJQGVCK42Bh1If+fBFqCIbw8GFnIPW117QpcKIaKocHYHWVbUVDvMMlC7yjoCaYwlScoaH0Xds601hI+k1aZ/8s1b09fW9xWpHfZ17TTPTx1+r9FTq0b7SpnbXmli9lF0NV8sYQy/v/v1fRRFORbwzW4ylccJvP0DPLlRBHw5ZJcm/B8H6VRbmfvY+hTNvXLWrMRi8m92Mf+Q/TWffTz/lF1cz2fZdHaT3UwWYp2sxA5J5pKkWK9EkPD1Zqe85z5ZjWd06sbm6FtxrTytcrWlFcsOgt31unXD/Jal9ci8Gbp0CFKrexyAdbyAQVBFwzu36PkBgZf7Bnp4mdy+XSVcdybszRiyrdQ6Fp+mSzEAMZSVGt6fDhszf2q1UzQ+O+VLcCN9Ew59rell1ayKj1usCOL59dQ5y74vcd9Vy32FXXkjdd3WybOZDvJq/RL5KpiAoumMC2U6z6pltRKe04JiDeMxiMmX85spG2lZerJVRqXyGQNvmc6YzhPDy3qDARMrOcWkZNj7lmkhlcZ8wGnMgeQdDwaszdCD9M3KFeYccs7mrtJI+MT3QVH5IrGpr6uKCfmeyIuGO+pX8+uAvWi5swc/PPQpPA6Dlkie3gkZT71GrOJfThOAN81Oo8k9hFahcnbLah0CbW+VaVt/ThL/Wf8Q64OY1FRap/5rDp4YsZcPyLlycHjOeHqLFJ+EnE++Lj9ny/nldHYygJOT5CiOnV7bEWe9tPkIGrVKUtmUjQtOcStdosw5eK+WFx//zoLC+ZVIQprF2bvf0lP+nYnOcHOc+cUfz3e6aO9xIUqiajQcHoLAcXQIB/x4CCaOzDg8ROfHHZcBtFbH7S153sBXy29qpfPMVsiftvjV2JWzj/vPnBTNY4djkqRhXtwND5ods3U4QUkIDGeh4o8b/pT7pw9L3E9Jov8BUEsDBBQAAAAIAAAAIQDJXqUnCgMAAH8GAAATAAAAZGV2a2l0X2FnZW50L2d5bS5weZWUbWvbMBDH3+dTHNqL2eC67d4MPDLo6MMGXVvSdlBCcBX7HGu1pSDJzULod99JfkjSPbApbxz79L///e4kxtikkQZsiZCpuuYyB1XAo2nmtbBwcLBY148wRyNyhAlfg5I+9mJdvzVQIs8jcHs0LoSxqA0Ia2CptIVCafoTM8ZGo0KrGtK0aGyjMU1B1D6ES6kst0JJMxp175Tpn2ypSV/IxfBC1Nhpxb3EdzWPwFilsfvQOtHrPuDi4Wt6cno6Obu9jWDSfYxArWTK81yjodSjHAuouZBBCAcf4UpJTEZAK0eTaTFHqnLQHbuccaV4HoRTRnzYbCschH5fHxwbtMGeA6cdArzxFJcqJ7YECumvMAQXycYaSv6MUGFhPU2y6kVXpagQiJg3wLMMl9YE7Pjd+/iIfscsAiFtoEyM8lloJadscvKQ3lxP7tgsDJM+a99nl6kx6HO41mZV41roc7nlcMemQlwGR/G7trChJ/Gdfwos1wu047QfABoHvTDjqR5IDwynzDWEzQhXzrFWcnynGwxjQxq2A2cw02hNBJUgFi3q9l36zKsGTRBGQBPlY13X48vri9u4fsqFDvAHpUzVU6vrY3Zh3Dzcfb6+ur/6dH9+fjY5O2UzSsCOW7GVsGWbzbuZsjk3JRFlBxnbq6GjR2WEwA0Z1s+okwGam3rNV9SJ7hMJ5qqhudYwnW3j3NqpUWPOMxvQzqhnEO7FLrXrrdsRAcp8zMhVQQ0rd4rtl68l2OKBQ3BzSjO7YGGsligDxpm3T6/2PXlfahGvtLDo87Xaohgm7/Ls5NuXq4vY46aGbAW2Yy8Wklcpaq10sKdfsO310Q8iCVnMW9uE3zYGNh08AtFomakcXxLYODvEU4tlEL6wWLePLAG2BRB2x3mYyKB3lewcfzeJiTsurw7878/YzmXh5s9t3qma0PzxQPpQf0P+n2ZL09X+L1D3wNJYUdnS3SYwWEk2LsEL8IpK/dBeMHS/t6Eu8sjHHbE93fCvd8Ev/l7fdQUrrV0mh4ebvWJfOjPUtJ9QSwMEFAAAAAgAAAAhAC4eJKeAAwAAzgYAABMAAABkZXZraXRfYWdlbnQvam9iLnB5dVVRj9o4EH7PrxilD3UQF6R7uIeVqIQ42l31jl0t7J2q1So18QAuiR3ZDl1U3X+/GScBeu3xAIk9/uab75sxaZqu9whf7AbCXgb60h4aq2CDlTU7D8GOQXr4rPB40AF8u6l1+AwKfen0BhXokKdpmiRbZ2soim0bWodFAbpurAsgjbFBBm2NT5J+7Yu3Zni2fnjytjxgOL+1m8bZEr3vkBsZ9pXeDLAP9NpthFOjzW5Yn5lTktwtH57WK5jGKJFObBMmHf8JFZpmAG+o0Fj1Ww9za7Z696dsktVi/rj4n4MeS4fBp1ny+LT8aYRrzQWaXgh6ayuFDqyJa3vrwxisA6w8kjCAdRNOcLRVW2Myn81vFz8FLmW5R0qcrOaPs/X89hIU6qYPou0/FrO/7pYfaHeIm0BaoTySPCnzkk2D0nn4useOEPus2eJK0Rf4YBuubvkDClVjBpSKbVIEoiuMKKWta2kUl0wWJwq3FCOVyOCXd6B0GZ59cGN25uUmAfr0wHl9UNoJfNU+FPYwXbsWsxhAQrfOxLOCeyVnPC9E7ysRIudy3kmz3KFURcDXILIs6/M7VJLO8uoNxOy9fTdQUTYm9BLp0UPHaUu2dDGgzTk6bvGHkUgS/qGETSVLFF3QGNLRaJR+R5zDeiZdUHGUVYu+k+TMoIOn4fmbJ69ufQCaFQIhv0GSiLsx8BAibWy18yGHW6242Y/oTuD33PAdMny1LZno91R5NIUOx7EcyHti/8wzdKUXOmedn6Z9QdS8rAIHsQb9MOS7ym5EOppQjaC3cTvXvtiS/SJ7iQkqbZATfDvrxSs51agb0aFGAQn1eRTZ0Bj4HM1RO3J3h0Gkj7NPxexpfVus7z8ulinJmmYv8Shj8dEovm8qHWI+0Un+z7XwnhRBJUQ8cn22Y0j0KzRxN4N3U/gtG8MBT1NaHBMEqeqxb8PevSBdENLtjj80zvl6yh9sg+Z7Q1d8jiykkJ2TNQ2LpYm3bWhaaphOd6JVVq1CNYaS7oINsvGK79pI9uzeUNp/Eoqz1kyPGjwowp9eh909LOI65bteX61/v39aj6OesdqB0aUTIvYggixLbIIXfH3108RX7Q0VEKIWG2urrvTgTpeZ6e7znPpfBixKawyW/D8gRHcRMggZEHSNzPzXLC8rkqn3FV85K9yvFsztgtrL8V7SHXqtDxeS/AtQSwMEFAAAAAgAAAAhALwRhgfqBQAApA4AABQAAABkZXZraXRfYWdlbnQva3ViZS5weZ1X3W/bNhB/919BaFgjrY6dYt2LAW9wU2MpuiZG7HYPReHQ0jlmIpMqSSX1XP/vuyP1HTcY5hdTvNN9/O5TQRAsNsDe5yvQEiwYNpm967NHYTfMIiFTyYlh6lGyOegHEcMkjlUu7SAIgl5vrdWWLZfr3OYalksmtpnSlnEpleVWKGl6veJuY202iFMB0pZXd0bJ8qxMeTImLY+5TlOxGoDWSnfuNHzNwVhvQazSFGKnb8BXcWnGOwuaW3zVMWXcbvDNkjjDR0+wu0zI2/J+Ine93uT8/Orj5YKNHVsYDB+4HupcDg3EGqwZ3ld4DYTCWwcN99AEUe9qdYfvJiK2n43VfRL6pdfrxSk3CHAmpuRROP0WQ0ZWR6Mewx9CemMQt9zcMGEc/BeLxYz5uz5Tmp0xsWZSIcLmETSL+RZ8JOj9BNYYDCGFXS5DA+m6X7w6YkLaPtuCMfwWRnirI3b6O7tUErxq+pk8Ax1Gg0pEwR/VHChz4EWie/5QuXXuYlt5QsAZxjWwFaTqsZFMEo02GY+hz7hBy9hNrORa3G55ZoaXkw/TG/L0RvPdnVoVN887ifCDdm6x784ptI7+UIEPycjFEW+LwB7xfqOMRQZlBiAfhFZycAs2DN5/fDO9vpwupvPlfHr96d35dHlxNV8EffQx6r68Dj7v6Xj4ElCcglFA7jkipAbcqQ3m0ttOaPoDer4OqFbMaDj0wkb7jlEnR4yaXV0vTqJD0BFf+I/yi1ObXoUCGcKSd8iC6j6IsNJ4srTwzWJqIMIiC2u/rc6d4+2iHFDWzi+4TFJMKAwuvT3Guh5g8XALS4whz1O7LEhhzNcihXHDgJgjL1ZSJ/eWKgPp4OpoXOUiTQpq2KHNtPq2K63ZH6K+Nzuq84lA9alETaKuDyrj7508wfLPtSzMyWWKNbLcCmOwhYTBn1PKDBLSkJ5Aio2iqwDL2dU+FmetpsjbY8V5VN/b6V+YBYXKSmJD9xb07RHVeIw3TvH/83M2WZxfVGqdNCwInmWpiF3fHzrFp47ykvp80DCK+HZH8FjdOZOwUXGJfUe3AlFbhq3g3OURFUueJXTCMiP4ypCzCbtWKWB/lCwVW2Gx/VBHVY6LshtH3EbEG4ak2I0rlii2RoEzrG7XbUp1KFHvXHH/sRaQJh+8ceN9YeXhBb4WwxiTCoIufJLS22NY2NYGj7308p33HQgdTAWEO75NqRoqDOMNl7dgnqKIE0rJxLd8h105BT8jiF9aKP5Noh0iqBznJ8ImGWwzu2PwgL2cGb6jMcQtc4NSYhtXksaP105DilICkhZg90ImfQcyokaWDQw6hY4PGx2zgeojmeHge2HFFlRu596H8b5wBiEm5OdAU17p8RYsx7Bz179+/vXtnv4PT8Dv4O6Lk6yrUS8UjgtFSPitAXI37z3YvxQSRzTWf1g/Vu/qh+czohTY6HbgVoNqVaBB6bagtkicMe62mslj9vrsdZunoZoMbJvEhYGGu6VBra7Tr54Q9o1KfJ5Vl3XqVVcrleyOdLWaAQtm68f1uJ3yrlPUfEV0XC4j66szT3ourbVS1ksVZogrBK1nD6/cOPapaLm2htbbMEByEPnJTPzEV6tW9yBpKrbnKI4mRzk+Fxn7ye05tB1iz0fcJTziimMbmekQfjrArrvQO5yCfXNLOAz35N5hWI1nM9y35ziykJuHBoj0c1FACCgyVLXu2TlOiA+SfJuZkIgRLhqxSiCM2gL2wSTH4GvxjwtUMELb3gBud5rtHSAH2ojOaZ5Le7rYZUAsGGa8/YjWn05ukYB3QQIP98Kecvd8aGvxCTb2fzUp+nFRue+U5mowoL+wQLWu7+I/okLSCBVOSXhaJ7SzFe3IbW4ut59w0W9H/YjtD0+InuDaJe6zoYM3VTzB9b3U+6TKm585bnd6ruZdzdbfEP4lClmf0sVDd2A+C0Zs7+mUq5imCbjYujszPtGQpZgztDZG3mT/pdUxL7yaO1199omnORTnxvect7n6mPlvhp89Y2/Hnn8BUEsDBBQAAAAIAAAAIQD0CHo13QAAADQBAAAVAAAAZGV2a2l0X2FnZW50L2xlYXZlLnB5PY/dSsRADIXv5ynC3NjCOg+woLCURcWlwm4V75bapk5sZ1JmUvXxnf7gIRfJdw4k0VpXFmHk9ibCGPAiPIJl7vdAAoLDEEFSIEzeY0htnailCKlqD/hNjRD7XRpaGFDWdMPOzaAjT9EarbVS5EYOAl3jZVCqC+zAwAa/+EMp1WIHriaf5XB7DyV73CtISq65FOdDVTwa17cUMvylKFfu76owYf4fOh0Pb0/lgxGeGput/IfELub5tSxnk0f0ma51DnVc3iL/ue6ZtZxnuoGbPtvM3QZPL8Xz9fieqz9QSwMEFAAAAAgAAAAhAIV0Un5NCQAAqBUAABcAAABkZXZraXRfYWdlbnQvcHJlcGFyZS5weYVYbXPbNhL+rl+Bop0zmZEYJ3PXmVNGmXN9juOpm/gcpdeOo2FgEpQQUwRDgJZ1Gv33exYgKUqOU3+wSLzs+z67S875dV0Ypgsm72W1ZqVO2a3MdCXZtVgzY0VlTcSmC0lbR4aZhcxzHBZ5Law0bLUQlinLykoVODkYnLBMqLwGAYXT4l6mDOSYBYWqLgpZMVGkPeJ4Xa/EesyEY26JnnxQFvdWus5TyJavIZM/jlUxF6qIBpzzwSCr9JLFcVZbMIxjppalrixIFtoKq3RhBoNmLUsKm7cvC2EWubptX/0PFqLaqu7QF6OL9lmb9gkX5cPupX/BrLtTkDVTuexeF5UUqSrm3YJa7jYrkchbkdx5dUphSbZWlyu8+g27LkGhXT8p1o3+UbuUQqtbLap0yL7o2yEsBj8OBm9OLi4/Xp+xCeNG2rockYNkGpF+fHB98md8+f4cu+54hOcP7DnjlViPnMmjXM9h6kGSC2PYByvLN+5+cPaQyJKMHI4HDH8l9nEulRlbwkVByEav2TtdSL+dSpNU6lZCuibCJiQmyIs0CIcsVYkNtIlkca8qEHWXOsNFU/cUQKK5tJOYQiReLWQRW52DZCrkUheTaVXLMHJyB57CTqtoeZeqKsBNY2N95896LtXay0h/sSysrOJEpzLoZA67bZXtNLnh5doudBHfqoLPdiQcmbKSpSzSgF+dTN/yoXNk8MTVcI9+QGa5eHf1ceo9Ib/WqpJLSQlmHywPI6eDCcIDliJN4/7pv5bfBcQj0ZGosdsJHh/1lKTzPetCgAnDZFXpaszYj6zQX8WY/XJ5dnz8go1Yk/7Qqklp0Gd1QQYSlUw73rquDIJCGVXAg0UiA0dy2Au6nR6IBsTvEJdsWVtcC/Z0cDcjBIshjR1lmRvJgoxbD2YscbIAKQhdWmHGbOOubuGxLjEjhOtSWARdEvRctXvyQaaznsGjVQUQC5rkGzo0idJ6WZpgw73wfNxpwb0aWPEP24YNZOej0QKRz52kqmC7FLnhv3785YwS+PzsXUy/H6Yn19P49Ld/81lkylzZfojEK4GcgSox0WvS40d2Ypx3El1YZK2sAPKZqgxBuk6kMUMH1kg6JP/F+fTs+rdXwGpfByCOA+wyh6Ua56p5QcmtbOQYAEcIeXy0s9GSFiIyUolobn75d7LKu43giLcWIUN45I1WC5UsAkfSq3tzPOup3ICb90Vs5YMNyP2+OBWafcbNz1T9KEc/FdzbxNWyIDvCJkBss0G0y4Rt8Lpl/Kd/cfbyNXsdWCnZSLBNw2PLXv/tZfiKbbdHe1R4krKNKxrR11ojIoytAsKCKFnBCWG4bbhSlSzEUg4ZFVe57+oI8i/3Eh528Od+mDR4GsFHAVEIXYmlpwi5lAIJVKZkFezW21gKeIw45x/eXv5+yQ/QpJVfPrjisqF728meKk4Ap4CH/QNUPqwAKNnvq36dhxNSmUuq6oVeNfGz0BREiLbzq48ITe2iE0DKdOaW55SVrJSV0mlEXQCRRhzkXivCzsuzk98v3p1/Ayap7kYml7IMjqOXfUdxkh3GyPLaLHq1AT5wagXHOy2/USDGrn7dwLlDKs2zA9UzKIXWZ/KoCqx0RVUJcQ7398KijfWDWkBMI1S3aP6/b5aBjg9d+3B6fTI9fdve4wennq6HzqLKLto2JtKoZN+ThOBfVMlC3cv9IGoWISmBKVWKGAStExHhKiySoWGCOEyFFc0+PEHWC79HTeR54FXpzNXo/8OkZ8udRPBlsiCd+7ccNO6K9Z/Tt+/fNSW7OUYoabQPWWAhAJK8JlFSElG0zRd6YKt1GyJPV+K/CBQE9AVVPweuCH4BHskCCQIYsLVA6+0Bgah6iXKFNlyje8erolZe7rJCFJRbPhq+01C4w3eSgLrpjCOzEC//8TPSf7ML1iO1FHN5NNtu0OlGMFmmHvwzuBv4drvxHCNq1TzcAh2AYS5XwnA/FVxAnZ6cvj0jz3UvwKyYfBR65O8Fcgjhsz3pRxtIHS3kQ6rm0hD8j1/8PNvyph9N7iAvtRQNT7oO5Z77+tKXPFZFplE7ttHj1Rez7XMD/B21BBvjUoI0mUTPsakzGCTg6GiTO2SnSxq+8tlBa700pWEkymgxoH/DZuXy/emv8dkfe90agVrQKYC8W5YEmU92gTSRDVlTbyfUPvQtxmksqHr0UGQbe/D9ZEMkxKUqqSHbG4+iTBVpbEqZBBz7UM/VUuuCeI9CfY/LtEpqtOScU/eqN6/vD1jfCjcd3EB2sixaohFxmvXpAC5B31G7mT1qXwNvhRtyJlXv2opbBzGjJRW8e2QR/Y5GSS4Fgc0z4tm3TTjblynowomMJgtJ+FLaBQ/3ugs0EdEXjemHxjhX090Daq3LGfdMPV0XS7RFy+E+O9WAAKxQ30NS0h8/zbKXvXFb62xnns4mfq3T+OD+0xZ71hyhm1UTLT6rH1nkm0FpdQ2f+pNPwGqr+6NDfdRtYnPXW+yGEnBbopMZk2yP4fO/BIq+o3XHmG9g0Me2Qwj1sh1G+t0OJXs10zGjBswfdEaC1f0cBEvxW2Cl80SC/0coSSX7dITzbHTMXvOfXvBPR+zsj4vpK/e9BK3jMT8atmJ5y7bcW9siRSvlIKvd6WGpG0zMhJsaD3OBBtQkoiSj++aXfzqmbMx2d1uE2MuTXldZlyi5GLPAdY3grKyiEh3wCQeSjl/OXAC7XQrTVjjiQGt917jwcR4ZokzP78eoS8aVucMKhykj7+1ShHu5jEwqmjK8I/xb7FpM08STg1y36QZ84uPAtZlU+m1QhTlj5XLL7+FKChwh2Lg5GHdzTD0NUwyA6CswT6yGrTj7Me97RboxpJ50wile0bxMKLvBAi7av0DakorP6OFm9Pd/jmdDxxGV6vj4eDZrO5dWTvCsK1cwd1JWQsF9vU8veyxQo8n42+6zGVkJFrK1YZvHZLc072wQBDV19EEYFVh0zT3FcoNeJG1/0G0c3abqvagUAWrjcJ+xY9dzHXi7N622l8jl2mOhkaXn55u+gO4Rau9QeNgPVxpwWiohfTRpxDoYbB9BAo15/vvhZzZHA2lYXZIVBKML3Sxicgwh6LmQoZDCz0qlccGEYNBF6j6UUj1rbyxEDsgtnxhDREJfR0zQn9jf/McN6hdXfDbcfbCLrt5fT78zpvwfUEsDBBQAAAAIAAAAIQCSZr2wlgoAAPkZAAAYAAAAZGV2a2l0X2FnZW50L3JlYWRpbmdzLnB5nVlpb9tIEv2uX9HgfDCZyPQxewwEaBbJwjubnVxwPDsYKALTElsWY4rNYTetaBT9931V3aRI2s4uVkFCso+q6qpXVycIgg/yXhmxUbbKlkZsM7sWdq1EVRcTfvm9VrU6MWNxLXf0oLG1NvaENm10tRsLWaQ8rIq01FlhjdAr8en01CwrWapP8Wj0QlRKpllxKzJMFkr868O7tyLPCjV2LN9XGiKsVW1A16ovVqx0tZFWZIX4RN+fhK6Eyo0CN/FJVZWuPsXi17W06l5V4lbjENtKF7ejtaoUsdlWmbWqEKneFk7GgpdCkuUaq0niz3oRj4IgGI1WEEAkyaq2daWSRGSbUlcW2wptpc10YUYjP7bUBUmUZ4tm5LPRRfMOodfNe6WaN6OXd8o2X3bt1dEOZJt2aV3lIB2XsjLDsUrBGsY6YZc6z9WSRYvlYtlI/HeZ53KRQ7GvrKqk1ZVbvqqLpdU6N81CMLCZzN1sCanBoZl7T4fgCbsr2Wxu/EWx86qKm6FUmvVCyyodkzbHwoCjGo1uXr25evfLjZiK70evX1z/dPXhJnnx9sOvV9cYunz27PJy9OH1u18xjO+/nAvxnTAKmk2NWCi7VTCc1xEwt11ny7WQBMrWfHKF44m1zFeEiLWuq1Fy/eK35P27ayL5w/kP527g56v3NFCpeKk3ZZarcCTwq4JK7pKw0KlKwmVZJ7XN8uwPtvVXIDupjUr5xQIB+dfbsja9NbeVdIuir3rxGZZI+OiJ84qvlTKQaalM9HEfjKLRaLTMpTHiGqdS1YRlAPLoE4dxcISAGwKqsbANzo3hzJJbGQfgRjO01m71BH5GCIebrLLKWHbOQuQKbIyOGdfEJlUrQDsrMpskoVH5aowhOGe2UOlEpNnSzoytxmTd+ZihMGEEwJhZsVQTscq1tJE4/VG8hfM62elHtOJkK+EPML/7ou1Qd8tgFjR2DDzxwXaygOnv4KFgPlgozZ1Kk7qADbCcRRusgKaOguRwOaxrfS2+uleFDaNxZ+g11oTRgApwWClLIlF4cF/Jvczhet21zroTRDFjZ7YuczVrfG82w1FJVXiw7uZzUJuFjj5Fz7G4gCB+AEAciz9H8yFt8fy4icMwrxLZqqf4WVC2wTOYuxg5e4KW9/mwVRfH63EbuSOSi0JvO0IBuM/NRfVgPjSP0yqpbdbO0O+o7Rt+CwHuW2Wn/uyqVBISYMxMnaxAp4QPFdObqlZOGjfBsrjjtBzmXYjDvqryGH8ErkTJSXM8lZd68ojIMbshTN7l8KXjRM8SeCC7/pO+wYgEhmwHOSloU+ojcCLuxziqtrrIlmEkngsfOP9voT/DauFGfglbNqcP2IzFedQ9ljOCPxVRmYhHoSyNRfp5Oh4s1C1i8cNjtQvY/sdPxPVcCSzraWsrMxtu/CnCByo6dWwicSa+P2+Fwpl8Pomivl4GPP3n8fDkjk8hhha4eB7yLMJkn/hK14jLnF1WWZFCaWEVhG/U5oaTBl5e3MuMNRlNxPPwY/o8EncvgzEH2DA4g+8uz8AiK1Y6iGKSLqHqIoyiwSlQmBQi+FgEzsQrjpI+2yT7Qm7UIVnsoAuxh9+GJvsDzvNMXJxf/ukQMIxoDcX0P9iTWHSviCNgDcrBMCCdQMbm6Zj0ECN339LZnSptKNMUSRARElp7XHtc6E1FgnCA86ytLSdnZ3u/73Dmi9JgfCwy4lzf4vD/VTlZjkgQtvk/RlW2RD4jhrEp88ySZyCcRx0FsIqgU1LOkSHnonCAKS8iye5fuZBwmSvJSkp1bTXSl7WrZmgRh/MUxk1FFpL22uGeozZR2btq83lUcd8UqABeUbWAarjUKcplKrUNVcEyF1td3anKV/RGVVQbb+QO3oUKHeXGjqp4zG24kGhIUs2Hs7lMjvM3IsQsPBVGAHVwPDIhiHNCcHH51/gcfy46ib1NZa4I+FFc9vXsdlPqGqj328YiuhRVkswkqP6HtulkWiLTGBOUwtacLknTaV0Gom9awRIN0NAx6cqnx8m+UczhMQsT4hG6HkJ+z2oFvxMP/pND0EMA1wFPuR4MdWyk4BXw2wWb2GiHApnjbalhaldwUnClU7kC23dEggIw4nBbPzbMQcE+HQo5WzImYW7qgmKkCV2FD4o3ynIX4+4SjvH0z9CxTcn5ZB8w8WAiKC0cGSHoB3hgHP/iHZmgpEXIG0x9qbI8DEmiUyeeSxrn2HcZHXqc0GGNuSElsK6Cfa/mOTlWWCfzGJV2lZXhydlJdDiTZXZ2f3EGsyAKV7K4VX+DwTv1V4MyXvGwmqLhjIrdvjLpJwuzhU9Oub1E4EPGZ+CEkBUq7PaJMT5UsQTAwz2T3EEN/ESV8oy0eIgGqqWfOy/ci2pYYN+41OMYz4JUWhnMqYA3dW7hN49Fsn5VDl1/OzIzyyeyTqeOhTHx1wOui39e6aIfpTOOfGOoFeblVoU/HylhMD5/xGMqvR12QIw3AiNUWFGO7MJzLL4n0MFLMOvyadAwx0jzesSWrXYDN5EbtAqEMtYFY4NfssLXJr0E1YQy+nQFqaELkzD4LhgmQb2dBWS/YO5bl0qlcmnDo/I972jc73SOdNSXJXKPuOJHRmnACL5rmVCDXujf5US8fH11fn5BVWXnyocuXJAyoNsT81AqJjEUCwoPgWZp8eQFUCUUAKzD8jwQPS3o1mWyps8bdy5lYlOXJcfwdx+umMxj0ZriLPkOWoZ4c5dmkOEL0JboO9d29LZ0uPE+XSqkORlEpB/UGuqh89JoTFdQKmT3TetNaUJog6IfWYRuBAjRaV2hNwq/0ZAXNUVxAhdFPVnlGX1x29lf6gA+uGC4ocs8HnLJjq4LrNqUNhY3x+u9xtXcRdpConW2mi3sV6MswHbAndsRFAz1YpMZA4y05QF35E3179wFKPFV+ajV4zcsNRb/pjbbv/+sdkP7NSzCnr69TmanFwhWdYmwpdKA+2Q/45riThgNCYfXv7xFOgiquohpalB9zwJAzlFqmTlU+Jjm9Hw0nL/6im+uXl+9ubq5/g3EV+3lx+nemfHAvPLA3600KGhjr4u13zBvc6tH4z5pcIfMacQFEabQCk1Riu5LeMEscHVFMI9LXYZBktB0knQqNsRMqAs7grEPG/1cFuzv1O4w3XdgTZJTQjZ0dyrNMsum/0CpoSLfeGCDq71d/hsIAh/ZdG9Wjm+0d4OcQMDnC5jufncjM0ycu0zlKQnJDdF+v3fHORwOYs878HRR3RHmDgkVwSFoLOEzrE8la7ay6XolKV585UQCLdGjXxD5W1rM9a9t42v3DLnW8ISn/kl+tT+4o1N44cQ/2L+oszxN3Gw4mEPd92X3T1mkOeZAKDo6nNvggpZfPmYn1bWd+usGjmRATqkL023odbqbCNdVTtt59pNwcKuLms7xhNuhFglpa4SKvr+sk3llBp88+jtKZw43ruih/yaghmQ/4PIjWoTzg3iTvQx6zkjc4lRxBcS5w0zhemUukZaPPtap7b15qcDnyAqDPmhTPe1VMNvTlsN8sqf1ADXOGEyCph9w4QWY41XNooar70FapsxjoXU++Z9iYif6eXmY5XTq/08hBl5pZLEjxIf9QR6Keppixxz9B1BLAwQUAAAACAAAACEAWPT6zhMIAABGFgAAGAAAAGRldmtpdF9hZ2VudC9yZWdpc3RyeS5wea1YbXPjthH+rl+Bsh+OamnGvmk7E0+cqetTrk7v7IzOSXqj0XAgEpIQUwQHoORTXf33Prt8EUnRTqatPtggsNjXZxcLeJ7381pZJaQorNSZskJmidCFE+/3G5EquVOiWCuN+SSxyjnlxNJYoWS8FgYr9lKYTIkbky316qPMA/Gki7W4Ux/N2fTDGycyuVEuHI3yfbE2mZArlRVhvv+XsGqlXWH3YqUK8Y/JZ/Fv4arRT9cffpzgW1kLWQ+Tfz6MPM8bjZbWbEQULbfF1qooEnqTG1tA5cwUstAmc6NRNRebrFBfilQv6hldKFsYk7p6YiOLdT02zawz8aMqmq99s1DojSo1iE2aqpjlhXIR12rcQoAsjK30DOv5ON06LLlq+nG7UPXSda4nZGMgblINxwTifvHLaPT+88fo+t276eTTJ3ElvNV+E62VTCKn7E5Zb/TD/Yfbm881yYSJdmm6iRbSqWhrU+cJ8XsE9ftP93cihZtHk+n0fkp07FP4chSn0jkxraLAaviTL7HKybDx5Ujgl4PkhLRcQkAe1gpOzMVCpSZbOVEYwkqNJMR+Kvc3pfGhuAdKUrUsxGKPgAFAFhbb2jnw6TYD6qQTapMX+5DjTXIStUTIdaaLKPJ5hn5OpctA/GIWkU4uBbQCWu4IiFf8L6iVGFyL2deXlc+7qyxhLM6+5a/LjsCQsAy6pZepjTmz6ZnKktxoKH72XOoigFfjQpXttDXZ7M3393+Lbt+9mR+8Lqcc2GNOMScOvOi+em5k9KmjOjmvmjTtyAmRQr73ML2+vZtMo5sPP356wP+7648Tb9zTyJtef+5SzHuySu9AVDXA/tJR/rhHKYuCgjXgY0IfQWFLHln2UFGFPKBgL7V1yDKlsmO0UQX8Mr6Pas/MA7GT6Va1BQWcj2YL6cvUSNL3L+fnA4EDkH62yH0uU2DIBa4pbGUNA+6AYBWWulsEd4c6pwtGYc0oQQammk0k0eHGoOqYTMf+WPyx1qahflrrVIkHu22pwvNUHaNtlqKWRpReOlv54y4N/fSycvITKe9D8coJA7T0swo1MRv1WJwo+m1jxikbBMipXkEggG7TRICDYE3EM1Q5UKq34Cp0Jp7reKwOwnnjDndWw6VK5f55+HZ8DPVqINQvxhWr3bBKXfBhJGl3KN5rito2F9hlslixA+oQC6cTJdaAnNOrTKKAJ1yGyMr/Ocw+F7bLq+Pms5PN5Pvz/w4LZGNEPm6OsDBeI5v8GeF1HnQSl5aylXJ+U2cCPunCWOnU32AXKRuIi/MxfsNgSmQhYX/J1sImfzxIBwcTKZcfPmDGnF2UZb+7EjwzLOBluFHAcol+g0K1lPAu6vszSZkxP1TSF3UhufASEb8ilhOFiWbYMH8VqK/rmpkqG2Se4zwDoigPXk+LNvSjzDwBw70MqLFeFbqjJZXm7aiw57GxxbeEd8TArjhTI3RkfVIe/17XwidZxFwNcayJOhCd5GDZro52yZkOCHIFNHJo8J4QtxUyMWsbW6pLu1mFRMfFjJMdf+ZHZZZoApJAmKfyrOvAui4VDOlxjXkmbaGzji4E+MytPBop2l4gng9IQwCFVxiqpSgaUYUreWoXuUKmym+rMxYqBQSeDy2jytL8q0cVm7xA2v4/DYUVpDFPd8FeueA7CX3b5EejXzOzy6ujWKJSVdlb1ZVnL7cKHUyiuRn2kKkejnz8Z54zb6MKyb6fz3hhfjh0s7dUqtV6tWzjta4+C2QZqJ89meufgFRIhTBvd4Hgeo86I9FecxehyUYD0o2yEoNjhh5ethY5ne7bxpJsMEzU7lEXZ/XtxWtjb4mrFB08pxpauQ+1+aqr6LE9plm6sVi6WVisUeNwOOUcbnMYo3xS/ooD1vUxG4gDAb4eWuYQnCQLQdN/2REbZVfKP6mnHRh0vMyCp7XKhIpZY8D8QC6sKDlnOF16gTiq2K4hZQo0RQQ3pZMSWd8mrppLVxhvraXmtW1T0G2rO1lVbRzKg6rfbRK2/jbNNWbA3f2W7GVKOjO7jfVvatEGTzqv1XLzUbpAi42aJG1Bjc8KCwHXgmKtncitQaBc/yKHWx8u16Uu3omYExxVlrUi1pSYskaWCU2Bq6oNjwfKI46c66xs27jGWnQwe5ixo/tmUh5WdPHkBgpHDzMLKA48Q8v0fCEdv2TwaucYa+Do6A7WL1XlkdFHcSBm8w5QZLb3G0Z1CK/62KDe7VgY0BAcZY9/Q91+ZXt3d6p36B5/HfgtjctiMe4DlEpvxQ3Cy9ELaO2bPwDY0igqZ4NlZ+CciNEr0HHygMYJ6NnkkPWNGKhmA4QoFyNCHqij6sHK794d+NmCIG8SXEVvf6jftRp81F0WPwMRFNbGFYs9OcvvTvLUmET+9fjaFFbDjczkCsnAedBv8Umj+rWo7OEb5ehSQ65H9IBOSe9YyxTdDMUC9xV0kmAbYrdIDAgoWEQKyo1m7sLq1fp4c23ea+i31ypN+EvxQ0/z/sTvLjS4bCO8vBzBtcW2lAT8+eeB+NP51/jz9uuy2+9QfSP+fN675QzVLIx83od+jF/F+KMK3oauNr1WdafsIhB/eDI2oZx1exdKu9rNLi7n5JmZVxVaaO2XtKnKfCaHiFp330PokMkXaKt8z/H4LY/LVzFaaWUlSVFf0KBHUWLiKBqfehTySBzlPfPump5bjQSsTa/adVZqdj4fHzNPpW0+7oRPi4NrcQhEObqYt1k59fLm9t2g0aMNiE6YBlDRuKQVwdF/AFBLAwQUAAAACAAAACEAYjxSCLEJAADBGQAAFgAAAGRldmtpdF9hZ2VudC9ydW5uZXIucHmdWG1v2zgS/u5fwdMCV6nr6pzs9fZg1AWCrrfw1k2CxO3ewmcIskTHamRRIKm4Ri7//Z4h9W4nhz0DbSSRnPd5ZoaO4yy2nPFMy0MukkwzsWH8gcsD+ybWPptpJotMMY1NheLylWKR2O3CLB4y/Mc0T1PFQhbJUG3ZRoodPoNAEulEZP5g8KlY85vwwJQOpaadIMvCuzDJ2H7LM2LFEs02YZIqny22oWaJYjK522oWbjRWW/QMy70U2V21ZhkPmRKDzhcjMCTP8EnySMjY6sC/g1kkYm5IbUPFrHAiN8sQbgi5kmjLKsF1eM8ht9E7T7nm/sBxnMHA6BoEm0IXkgcBS3a5kJA5y4QOSVg1GJTfIpFp/l2nybr6sokynVYv35TIqmehqifFUx7p+i25y8L6hBLRPW/WinUuRcRVc/ZQP+pkx62seai3EKES9BqvdkEf8gQWLb9fZIdSOb/6FMOgaxFK+NwYKJc8DyUfwrJhjKNqiDjIlJBmU3k41Jrvcl2Tta+DwfTr7MNidnUZzC8+sgk7Z+yHjot3sDnoRtaFAv9Jlgu4b5NIpW3UNS4ug5Gt+UZITpGE6NnwVDOc44PF7PP06ssi+Hhz8WEKbm8Htxdfp8H06/TmD7z+NBrMry4/Tm8XwXx2SRvOX78++8dgMIj5BpIkmeuxN+/Zpcj4eMDwi7mKZLLmMfZSgqQijF3PLFUKTypd3Xqz3ZCGilbLfT4PZZpwuXxztmLJpv+Z8VRx9vhkTmLZocgNKHIdhtwxtEhxRFsj1NK5R9TK8BBIrmXClbMak30TZJ6x4R5GYanA2W8FEVBkMZ7FPDZ86AceWZQWMW/EHxp2y5YIK6vRPtFbY4abL5eXs8uPvsh55jqh4xFpSj9Ex7gmbaLe36SIXrdcHJYf51cfPgXTf3n13soca35HXqi/G5ZV3PlxIfG3LWl1Lit2sMSwb1avkYZ+pIwJY6QgXBOINXAqSvkJih4TkgUQ+9TakdhAFMn9e87zABDJd3DHwe3K1hwKUnEXtDLIPSKLAKhBizxuJe7qEqiU2BVZCiQIUh4+kGna6dahVwlj0dG/49p1gP9cyiLXPHaMvm7Nlbw8n158JS8jDpRWrtczZm3qLHZblCYLWXCvsxP4RES0e3ZsOTpdB9qk7aCJ/WOPnAxT2u2V2Xtiw5jFAJml0ogLwNzKHhgjn3Qvzfv2fjHDahVqnCT3w/HbRAWwWxm9tdKGMji8RNSm/6hW5jgwj5UpLTiu8MfopAsUrSU0RI3UcsX+09ISdez3kIovPG1rPkDCIiwEKWR2omSWuQLx2/C7IzQhQ5ky71OBJAYPYZaorQHLpY0zw6t8BIwdYeH52IAhkXps4c2QdWLzif0V9VG7lpC3qnyWAn0qnh6bAM4b55Qanf30MxGzgMj2gKn7JE0hot4nETcyMSn2FmcyUdelIdsRbKbJPU8PRos0jO6pW9rxnZAHqzBah5S3HZtBenLnexQ6MhRJ2ISJWUUesXcnzozb2Xo6uUf++dteElZqQkmnMosKH6DgeNJDJ0JR1zOZX1Z0/9eL2fzLzbRFkxozNDhU7uB3U++Uawgepy5gzC33Lx1R6LzQVaXoilZvstHkWAeW6xSfVdh34Pb/i3irSt20pskuoSrcsne55oBg6ys1ToIUMOcB341NIniZYrppvPxrU/l6tcWy7CKfRuGatA7+Mv16+WU+P9oF1u1t17Pr6dEe5EN7z+3iF/Q63V08e5g8vn4tAD3ZQyIpjh2w/DRbBBeLxfTz9cIZk5n6tempzwxpHWR8HyhwQjoYUG/2WCfz7xFHA3R1O5USCYLc4vRwnIPnyMGNE5lemdoE9lgaazlaPY3ZozmGKJXm4ckGsg0oqtJX5sk1bujVYJuAZsXPRZqif0ND2EBeQ8iPRH5ABp11quKpMldXgf9ZMvsF2TTtlZz2zb+dfVxMbz57ti8z7S6lEw0uWx7d2yGsyHSSGoQFSmHmupMhwCnnMgFooUKqk4WX6LxQeXlKEGninzSqT0EbUAww3gEOgFRmy59RpbM1BqqkSUaIQSnk7wRMJ7IkAu0fWach75x73nN20OzTeldz6or6oodbi5uE6oTrnUTP879TgMJQEqNJTr02VYwSEgj0H62R7p6YcroGNoLSfzQ69EJm6RR5HFKoUEVoRpHTfZRxpzd4TmbqUYy1rNCmQr9jo/FpWHaWMX+4T/SqU7db9W99YI+lX5F4pb/f9Dl4f5FP/84crw3Y7tn5P6HqkTDPCGhbmyPCpmANBhFGDVWleN2mfBA52iLEiECMkM8VjfxQJaS2A71ABEoULypP4bU113vO0b7sBdvLRHNlWpJygkNdCWBIHQQuhuzN0MoyPoLz5fqAk8+VmS6mQGhOk77RysJ3vUZM/KBKHfOSJzmvnkvq1euWm9pSbm8ThPvRPgjXqyUasnVbLRPvViUM+wnPIjS3GLdCK/FaiLTTVJiGzVwz+PaPu2zEg97L8l9FzAM8n+w2fg3h0j5l9Dk6pK4Dxce0Gm3V22N3f44wGWT6HbfizP7GzkYnU7XLmq5ZqDA3lvyRkRhN6TYVZBd+d2mrL5FRsbt2KKSHrPtJOh4h1lnvLHVwtNGrGk778sYsv+8oVkb6USi0E5NOL8fYs/JjTongmpqnJuiNcrSYHFL0jpcRYk7i4HjVr68E+01UlKBBZ08EboXs3SCt8f3TbD43pWqPVKsu61K+oRzbwlDN7PMi7L9t5ncD84abhWfvz8E7wFi1I60xSXffsaWbnc9aGpKaUKjaz2fm8ueAABhzG4VpKBX6iMROTyBBjdBvt1eXFXDZ+8XEXkhSfYu26IR4auHMDmKYXBVdZ25DVU9TP9R3kuZSRFX9gXrFsnBH8EgzC02dmMfAQZQzmiX1Svm2Ey4pm7wsm0Lbytxc/BF8mH+5RU0PLi8+T2nqcrzl+O3IRtgWA5DCOcAQCLikN/DB3kUSBVonQQigSi7te6LmFtRXRY6JQym3bBXb8wYaR7qppEmsZXofZsl0QAio3PLGaWjuMP1oHxNHIx2FLuBi0i+7pn81ZfcNO+vBjfEKTairzmcSBCrkQ2PcIWbZtOB9qZR1N+HU1jvuQwxpP8xzutRACW4dXbFHM1DFxS5X7uMrYvVq3OI4thyfvKbetn8l+BgOZtQ9G41GxxLQr50EjuNTaJbnjsk2UkcYMmWvPXqJUpky7UbxhZJqx4xTVy/Pxsq1JTQX4r7I+2GDWKY+Jr9zyw4yiSsmjWinRuiy+z1dJ18GtfJoa+54AcXqIeLUhNHo0ap9I3/0ttNnnTo5+C9QSwMEFAAAAAgAAAAhAA1b4jyVBQAADw4AABUAAABkZXZraXRfYWdlbnQvc3RvcmUucHmlV1Fv2zgMfvev4PkeZvdSt90VO1yADOi23jBgW4e1w2EoCkOJ6USNIxmSsjTL5b8fKdlJnAQ4bJeHQpYokiK/j2TjOP57ggZBwKMeQoXiG1pYaFNAqQ24CcJEWwdChQ3pLCh8og3ncFa7vhcxc/XM0nlVoOkBiWFlWeVrrUo5/iDqLI7jKCqNnkGel3M3N5jnIGe1NqxbaSec1MpGUbM3FBZfXLZfI60cGa3ksN0Zf5d1u9a2XdnlZunkDIPBWrgJ3WytfaLPcOCWtVTjdv9KLRsPs3aLItKD6XyIUfT+5u0tDHgn+/zlI5xBXOmxjaO76/fXH67vPn/tHjqscIbOLHck8ldf765ZyfOTk4s/AH71AUUxmkApK+yRo6MpFtHd1bv3Hdk/WXYnmJSRqrBwAR/kqyiKRpWwFv7ywb912mA/AvoVWIJBUSQWqzKF05dQyJG7t44yRH8eghT/DFI+FKw4UJkSM+z7mGV8O+e4J6l3lTdBKuBYZONKD5P4JHu0WsXpOtrYXBjp0BvtQVDmTbIev/SufNQKtw54hbNpIU2CT9K6XE8Hd2aO6UaiMKJ0FA6fhjMo42zFutfZSttszsskzZQu0O/G3XuZdym8hP/sqaV31pUYYdIoZxXp9j1TxDp3QlbNmyjvfQ+iIw8hlN8RHRaUIGRBkJYDxhQJ5ABRcVSXgQ9dEy1kGjsbgknljpu61SCIuZ6ApJSwbD1PbS2UDRYacGygs4ePPJdKujzfT9cReyyR5aNKonK95ssDYuAZkr32J0nao+SMvLmZqO3ZqknIz0GSj5Nk13Q2RpdsradcbFbr1G/HhXAi7vF3+r/wGPTP0IwxWQWtfViFy3xvvf55fNyoaulTVgmHdlNHqXyyDgbMFGvns9feWkgKM6nNdI0qic0wTkFYXzS2qr3fU1nXWFBK+CyziNNkJp6Sc+9VZqnIEk2IX1Z+RziFbaVJ044i78qgKcLZ8MUlqhGRK+Gqm430rDZobeKN+HymaZoV6EXSo1HsaN+GNGZDp7qkNTvIEe5B2GzeEvscJc1XuqbjoVTCLN/sqsjG32nNq/V6Y+ogRz9MMOYyEqF0eTxjLet6nnYkxd2xlIaEjFBTkthSsVXLQbP9LvDhH2/7gUK+2vrPJZcjwhUkKePW2OmqcWDta28VM+O8ne3J6XlzlnYB4pG0baaZndchlTe318ZoQ+xNth2tKYX/Cbv2WR3AHdFzgL/fn8MJ7PXHPSTyr5KKZpIG1BwGv5Gk90Otq4BCym1FXerlcZXQfzhQuphIrtH0stB2oT+ALryHcZw9aqkSb44gTur3NB/GISCuCj7f972BcB/OzuASfoOLQ188Ju7LuOlpBOaHY+wLjh5hmkfKfDak/kJYIegR4y42AN/DgDeWzWviICYMw4yHnikubXK/i7KgsAEZ+7SDs+ashZn3OD3O/FWXr976bvlsxAIlqaSPJv3QUG6Gj8dZeaXg6tM7MmK+IU+ownHVFAux9IEQTWpnc6IhDZaewUxfZwR1OzXu0tHPNXMbWEZBe96Dyx6c7wWNqsZhrjt9afuM0JmaxxyiObS2zjY+jajmh2df1dJTkamGvDi0WxuqWFQR7gv8NpXugRg9rwr/VkvjOzjt30vj6LOd1k+10utbcyIpQAMalomLNJSYQyd5es5sRWUz8dGhhEWcLV0mBdqRkUMsdosYDc8PPls7YyhVtWNzR9Pau0dbrfcEQR6+c6cJUyBLOH4U/sXYMZe0Pk6oGOeasJHs4Yfy/kXxEPZGE5EYKbUuwnxgOdxGaxptKLY0V7XzWgsvDijFwTzbVnO9UCSwGfub8uaPyGuaS2kmwbmk7giDAZzDL4NwhQsgbff3MBhm61aZaebrH67gh3AhT6rRhEwnAZe7Tux8jWWRRv8CUEsDBBQAAAAIAAAAIQDlRjHy/wUAALgNAAAbAAAAZGV2a2l0X2FnZW50L3RlbnNvcmJvYXJkLnB5dVZtb9s2EP7uX3HTgFVCVSEJ+hIIcYEUTbFixVqg2b4YhkJLlK1FJg2SsuOl+e+7O4q25KwGglDkvTz39pBRFH0vRSuMhdroNdxKZbX5oIWpQG6lclA3rbQpGCkq2DVupTvXS31q9Q60gY3RTi+6OouiaDJhM0VRd64zsiigWW+0cSCU0k64Ris7mfR72oaVdaYrndctddvKkiUzsSiDgc9OGrFoZepXThsvvhFu1TaLIPYNP/2B228atQz712o/mRQfb77d/g5TeDspPn35en2bQvHx618fvtzg3nkKFwC/DoJ7YaESTpAliagnlax9UgpOSqx3KmeHKdiVMLIKXyttnc0PkGcY3hxlGlXKHOpWC5fAq/fQNtbNSGOeTwB/mL9bVJWwM41zUoHTIGo0Anese5eCbitpqSjGumzCWl/dCiX+0QsLa7FnXUmadx7THa51Btf+AKvVOQsN/hFIaBRKogEuM8arxBozvFs15QqcbFtLh2sQG2HQXw+S/9e6UxWmzUoXJ/2OAaO1SxGHuUcnCmLKUQqzKJonKcQeEX7XUfZI/p8i1uqh+LzNk8SnI9isKWiTQrlq2spItEco2b622U609zG5HWjRr5Jyg/BaqWJKceytJJmRLbbhVhZOe7WMYrMJvJ+C74+RmeB0ls/R2ow8MyheIIJwDk0N2OHercDM0EfR2ELpxsohBA8/SeYjP7rDEZxC/MxBH2sNUeZq7j6bReGAPQm1jynjh01SDxtciiQZ+fKl+zGFx+ewMD9Wt1sZJyMUBO+JjbiG8KAuDV7O45dZnOw4wX/Fmo5Zkw5I0ztD/CyJCaFOixNvzEhkCQU4b05Wccw6Q2XvDJV5MaPtORWKxwE76l7up61YLyoBHs5ALukn9lgEH6gfUh7AhdZtPgTiJTKKmoLCviDKi6MsSuDQiVlIShxZHKlXG1Hei6W0UQqR0pUs1rrqWv+N3FjSf7u3UQBkPeHGHvEBTKC1mes2yBk4mSnxYuoJY37kiO9ObtJj+bei7SQNOCUWx1XgKFkokaZ1XcMSW93iQNOug5WwWRhgiswXRW9wSCKzwCCFZTPHUUIqQKs0RSu8AZA/8ilLZHQhxOcXSQJT5M6LnKhTkOASzRIu4phyJct7261H7WebfyU2EAaYEVEXi71DMvXmZ/klMmXUIv+1Mhq3LbYBq74/bTrexfIQSiNLjXfXCCWfv4TXiPUKwseYLY49MNp2Zv9czt+LU6ia0sXYzrKtbO93lpP5+cm8BSIrUkBNs6feCXpsLFsiib5JYRFFSH6UyRvexszh/O6fGaMfl/0UBZv/H+99+mLVrRe+hoVfxmwGE4MtQ4z1p1byecThtycvcIR8kcIZTiHbmJ3PswqTUOFwY3ey9ZEh+VDKjYP4s6rkw40xGlv7D7nvV7d4x/bLv8lcv/YPg0zSV/IcWKmVa1Qnw6gPg8o5NX6O8Paf85DxLMGPQZw4Dtfw3Sc6Y9d4DWEusZktvh1aWbC1lBoMnwL8OPBTRrftSmyx9ZQE2co1pSVMVy94Uh8/q5S6y77avlZG7FD0eHrBdONt8Mbr0403pxtveWNxuJ3NmkjaP3NyiK7q6PDYoc8qemK1gQV8AHnxHlR/o7GpMF1il8Av01AWJLKSGj4mmUF5ejalJPNe33dpAgfVThFtsmJK4ScjGqYqxXX06PXy7N0SXwqIx4c15XAw5fhU8hIHru/zjJeARUrOgbnlp/RKbTEftEF4yUKv/4LYkFree8FnsBT4MGLmFIoYTC5xnDA5vMXODh2w0Xg74CsWYz7zLzVCuBUG1WKGhItjzpRWrcaEHvSOJ35oMXWrpnZsLhx5dr413cnQEhIU7MOYBZPjJ0dfFG82HeLtPf6AmA39BmcP7z4heV4FWY/kJbwbqL2E81O6Zu0r1L48+xndBqaYHMM5WLzinuuDGD4KqSZ4+Tf8AK2aLV64cUhsCpdH/kMMXgqTNkbgqay3FHQPEtRaY/n+0jqUb2D5wnfi43kOONVvcnj9NKOzcbaPeZqysZ+jOa0avPLeczjW8T9QSwMEFAAAAAgAAAAhAP9fIwMeCAAApBUAABcAAABkZXZraXRfYWdlbnQvd2F0Y2hlci5weZVY2XLjxhV951d0IQ8DJDCG45knJkwVM+ak5GiWkuQ4VSoV3AQaJCIQoNEN0SyZ/+5ze8FCQDMJHyQs3Xc999zb8DxvxWSeioTXrCqZ4MmO7QRPWZUxzg48ryP2806UTO0Eq/CnZjteZGxbCcmqmmU8L2RIV7+Iuq7qX1gumRQqZLliokwl22BXNJvdrq8/xO+vf7q9W9/En1Yf14yXKfuyxt3gacn3QiuDmicB0bTsx8//iK9+0I9rsc2lqk8RW7Fkx8utII1lpfJEpIwreJGIcLY5sSNXyS4vt39lXz5fX8dXn6Dj36trLfDj6j+x1v1hdXX90836lkl+YrvqyIqq3GpFqy9XcKR+gsd7vCNHmaqwWx5FDYdWmcKr26t/QuxH8jalkMAQ0gnrEMynPFE5oqr4ozCBGHgFLSfGa0Fif21EIxjf8ryMZp7nzWZZXe1ZHGeNamoRxyzfH6paYSNUcBIrZzP7LKlKJX5TRb5xTyrprmS+LXnh7tSuRnJhYPsg3wurK3IqkqKR8E3ax4/NRrhXq0O+pjSH7H2Ri1LZJS4pbtn65ubzTchu7OPuSm+ezW7Wq9vPn9iSeal4esxVhH+vCWzfATIi9Rj7Exzt+UrYpKSoGgES9SvJbvjpx2ozm82SgkvJfqZki3oxY/ilIkPk8jJXcexLUWQhfCJzF9ZsAPZYLhgsCtlBYJu5dG4sWnsD9t3f2aeqFEYw/UheFCdWjrmDNHdJ4tx1G5YlSzq9RmWn7UKyFAKmpYDOvTYKfx4g4PlMQaEYNLmuTlOqqEUEw2Zs1npfN6V1PAc06ideLFhWVBwW7CupYkIzYCUX9H7CSVNZKfS2iInWT/DAD9o1GYr+wIHpvGS+w0xET+Iq87toBJfh0GuCThn9OjV3+spXvN4KtTQ7dSmjaOqtXN7T7tBZ+BCylIt9VS7v6kYEkcS+gZHW0VCDqSkT7dQ8ZB94IUW77LjLC8FIxNAsqyVKCsHrnlhtMoAyeEA/2C4rpNjphTLtQlFVjz4iMR/sEL8l4qCY35XVoFACxiXTtDpW1Cr4y5K9Gb2NQWd+5tEiOHyoioI9ux1nQs/zAAbnBXvWes5eMJKVZ52yv13AZ7RYBwacEslCiIPv0DeWqqML3srLRrwQRcQu83pmkxuSjKcqIGQx6x8AyFldHTsvBhLhgBVoOsUF1julYNrSpAs05LtUTvsAoSSqRdVYns2Ba0PsuSuJqTD38UlAnMThkeeqF9S23jW8SL6uZQCI/X7hJXoKPbBI5wAEgnEURWF6kUA14N3JxBZMzPYoaOrgEbvboa1itdgf1Ikc1yxMLu2AzwyXcgfbqGs5bS3NOfzHqq6aTSH8ljBbWhi+0YzRyoEyz9ME00q8IA6btZ5u7MFiGkkMtVvapBtQ5dE0CsYTJamrVE2tl1srQtaUhUBDaTEGx7cUOFVVU4ppTV81gaLfIiKwmP9t/rtYgQnKt02UshbqmqoatXwzD8ghjBt6Ajvm4N9hY7RMHFKm0SGOevZoZKtNV0ibllYjzIzLSuNLK+5yYB3NPHRks/mItJu5AtXXFR25bxZoNJHhHUKpokxHMnVlW+5Fe5poRYDVncuF9jnLa4lOTnMeXEd69EBq0xQiAYzShftCZIpmqxr94QlP1ACitjxhV24nPoI9vLFcATdeTQL9Vb96qQka/cDoeAIgnA8T/VKnod9kR+mjg/zwSZ2L4jSvbvDycfTGNhvXa77SW3rhSfQM5kL4TLq/2izo52BAzVg1aIFL9m7+dlrNy+bqgEx1km7E6zNHqNOgUfU1DlyZbCmiNAK7pMTRPzOAU55L7BkgJQMvp23F9Mp6NPSQ7CAg6Dyfu7FORyE0J5ulkaa3e+aNF2J1YOyP6gPml5xGXt977QX33z/0ycVsMJv/W21+EIeiOu1hzq2RFFCsvffV/lAIJbz/gSn71hxEYmyx9w2elKk3TbjozOTQ2ZCBWYrJfcDcpj0b/u6bTtfCowbwDX9CWBtgdsKJyw++YYdV1o2wJjl69rZpSpq6phl2OMLrpPXtdjupL3YzOXEyUMebQtkStOvuvb1QPOWKew/3HqZz70Hn4eXXk45ouuxZ4VildyqY2uaPJ0OPyMw5QbNel6hUEDBSb7RpCIXHnPKuwWTOWeMNmuIHIJiUPQgsMYnWsrA9jA7WOFzyDVobMTWuE5ABpAxd5TmUOeLy383fhZ1qd+wGv6GTeaO+NWxDjkQvKGPQlaab0MoeOfUHDod3QDinPvQvnJHxmh2rpkjh1qPQpNIiSZ/rGfUx3b3cPAr8n+SAa2yUNBfos4ykFu97NT+hQOTry2occJLJwEu01E0ARTcRE8ZJoT8iN73JUFnwfxHEQNJe4Bg3xqgpoOeuNNBTvN6nDbo3HwkW1tL7xffz+fzhfAYnaENoh7NgoRvq+XwBvS7reuqzSaeo2KTbsXpxecqdQMBLfVtPYN0HmEg2hwNOK7I90wUTZzdENe5q24bKGCN9c759O59P7KSfOwvQjHhxIu3a5Rt4P9OuUx8n46agfajRVvVbFBRQszOnaLt1D9D6FzvM2BeZf769sx/BQlbw/Sbl7M8xxjMZxahI5c8t8kT5BC7GY1zkdVXqh24aX7oPOL75QENHZay790afDb0H+2b06ZDeuOOzb5Va+RF9D9EDpo+9Br2Dj4KANSbrQM+j3ZLRV0IsextY0db3A2+k8PVQzjUO9BxuBgzyH+c5QwrgNl3Q9JWS6ABBzukzFbFYHGuujWMKeRzbxm3iP/sDUEsBAhQDFAAAAAgAAAAhAMJwu8pJAAAAWAAAAAsAAAAAAAAAAAAAAIABAAAAAF9fbWFpbl9fLnB5UEsBAhQDFAAAAAgAAAAhAIbj0m2bAAAAvgAAABgAAAAAAAAAAAAAAIABcgAAAGRldmtpdF9hZ2VudC9fX2luaXRfXy5weVBLAQIUAxQAAAAIAAAAIQDa70dREQMAAKgHAAAXAAAAAAAAAAAAAACAAUMBAABkZXZraXRfYWdlbnQvYXR0ZW1wdC5weVBLAQIUAxQAAAAIAAAAIQCjznAJcgEAALICAAAYAAAAAAAAAAAAAACAAYkEAABkZXZraXRfYWdlbnQvY2x1c3RlcnMucHlQSwECFAMUAAAACAAAACEAe4AuVPsCAABZBQAAGQAAAAAAAAAAAAAAgAExBgAAZGV2a2l0X2FnZW50L2Rhc2hib2FyZC5weVBLAQIUAxQAAAAIAAAAIQDJXqUnCgMAAH8GAAATAAAAAAAAAAAAAACAAWMJAABkZXZraXRfYWdlbnQvZ3ltLnB5UEsBAhQDFAAAAAgAAAAhAC4eJKeAAwAAzgYAABMAAAAAAAAAAAAAAIABngwAAGRldmtpdF9hZ2VudC9qb2IucHlQSwECFAMUAAAACAAAACEAvBGGB+oFAACkDgAAFAAAAAAAAAAAAAAAgAFPEAAAZGV2a2l0X2FnZW50L2t1YmUucHlQSwECFAMUAAAACAAAACEA9Ah6Nd0AAAA0AQAAFQAAAAAAAAAAAAAAgAFrFgAAZGV2a2l0X2FnZW50L2xlYXZlLnB5UEsBAhQDFAAAAAgAAAAhAIV0Un5NCQAAqBUAABcAAAAAAAAAAAAAAIABexcAAGRldmtpdF9hZ2VudC9wcmVwYXJlLnB5UEsBAhQDFAAAAAgAAAAhAJJmvbCWCgAA+RkAABgAAAAAAAAAAAAAAIAB/SAAAGRldmtpdF9hZ2VudC9yZWFkaW5ncy5weVBLAQIUAxQAAAAIAAAAIQBY9PrOEwgAAEYWAAAYAAAAAAAAAAAAAACAAckrAABkZXZraXRfYWdlbnQvcmVnaXN0cnkucHlQSwECFAMUAAAACAAAACEAYjxSCLEJAADBGQAAFgAAAAAAAAAAAAAAgAESNAAAZGV2a2l0X2FnZW50L3J1bm5lci5weVBLAQIUAxQAAAAIAAAAIQANW+I8lQUAAA8OAAAVAAAAAAAAAAAAAACAAfc9AABkZXZraXRfYWdlbnQvc3RvcmUucHlQSwECFAMUAAAACAAAACEA5UYx8v8FAAC4DQAAGwAAAAAAAAAAAAAAgAG/QwAAZGV2a2l0X2FnZW50L3RlbnNvcmJvYXJkLnB5UEsBAhQDFAAAAAgAAAAhAP9fIwMeCAAApBUAABcAAAAAAAAAAAAAAIAB90kAAGRldmtpdF9hZ2VudC93YXRjaGVyLnB5UEsFBgAAAAAQABAAPgQAAEpSAAAAAA==
  code.tar.gz: H4sIAAAAAAACA+3SQUvDMBQH8J77KR45tVC6btYNBj0I7jBEECleREbdXjHSNiFJN0T87qYdk+FdPfj/XfL4J3l5hzhTyS7Vb8EPyrx5no+r933NLs/qY77IZ4uAsuAX9NZVxj8Z/E9CiHvWyjhL7qDIOtaWqm5Hh0oOmaJnJt7LreNdSmsfWd4qv185x612ZM5ut8pw6juGoWyHlF6t6k61sqfKyZb9EbuppbGOCr+VcreXRnWP4nr1cLMuN1dlubq9K8UTFQWJqQhrZcbpSHYUTROaxSRr+mrCjWWKLhLK42VInjayc9EwQLrrW22jdzFcF8uxS0LCDT9/0ihrfTalyZh/xAnVTW9fitL0HIdnTxzbDrOntmHW0TzL4jAAAAAAAAAAAAAAAAAAAAAAAAD4I5+6E7kiACgAAA==
