apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
imageServiceEndpoint: unix://$IMAGE_SERVICE
serializeImagePulls: false
registryPullQPS: 0
volumePluginDir: /var/lib/kubelet/flex
clusterDNS: [$ADDRESS]
clusterDomain: cluster.local
resolvConf: ""
maxPods: 250

tlsCertFile: $CONFIG/kubelet.crt
tlsPrivateKeyFile: $CONFIG/kubelet.key
authentication:
  anonymous: {enabled: false}
  x509: {clientCAFile: $CONFIG/ca.crt}
authorization: {mode: Webhook}

# A user namespace has no cgroups, and no say over the host's swap or firewall.
featureGates: {KubeletInUserNamespace: true}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
oomScoreAdj: 0

# The kubelet sees the host's disk, where a tenth may be a terabyte, and cannot measure a pod's memory.
# So it evicts nothing, and the supervisor's guard watches the memory.
systemReserved: {memory: "$RESERVED_MEMORY"}
evictionHard: {memory.available: "0%"}
imageGCHighThresholdPercent: 100
