// GraphiQL's tabs. Each is a single, repeatable operation. Production servers show them too, so a mutation
// may write only to a demo provider or to records named "example".

const TWO_DISKS = `# These tabs are written for "berth serve --demo".
# Run one with the button, or with Ctrl-Enter.
#
# Two disks from different providers.
# The mappings give each group's provider.
query TwoDisks {
  allocationCandidates(
    first: 3
    request: {
      groupPolicy: ISOLATE
      groups: [
        {
          name: "root"
          resources: [
            { resourceClass: "DISK_GB", amount: 50 }
          ]
        }
        {
          name: "data"
          resources: [
            { resourceClass: "DISK_GB", amount: 2500 }
          ]
        }
      ]
    }
  ) {
    candidates {
      host { name }
      mappings {
        group
        allocations { provider { name } }
      }
    }
  }
}`;

const GPUS_BY_NUMA_NODE = `# Two GPUs, below the NUMA node that gives the CPUs.
query GpusByNuma {
  allocationCandidates(
    perTree: 1
    request: {
      groups: [
        {
          name: "cpu"
          resources: [{ resourceClass: "VCPU", amount: 16 }]
        }
        {
          name: "gpus"
          count: 2
          resources: [{ resourceClass: "PGPU", amount: 1 }]
          traits: { required: ["CUSTOM_GPU_H100"] }
        }
      ]
      isolate: [["gpus"]]
      sameSubtree: [["cpu", "gpus"]]
    }
  ) {
    candidates {
      host { name }
      mappings {
        group
        allocations { provider { name } }
      }
    }
  }
}`;

const CLAIM = `# Takes 100 GB of compute-1's disk. A candidate's
# token can replace the allocations, and "schedule"
# finds and claims in one step.
# The release lets this run again.
mutation Claim {
  release(input: { consumerIds: ["example-volume"] }) { releasedIds }
  claim(
    input: {
      claims: [
        {
          consumer: { id: "example-volume", projectId: "example", userId: "example" }
          allocations: [
            {
              providerId: "00000000-0000-4000-c000-000000000001"
              resources: [{ resourceClass: "DISK_GB", amount: 100 }]
            }
          ]
        }
      ]
    }
  ) {
    consumers {
      id
      allocations {
        provider { name inventories { resourceClass used free } }
      }
    }
    errors { code message }
  }
}`;

const AT_LEAST_TWO_GPUS = `# A whole machine with at least 2 GPUs.
# A capability is matched, never consumed.
query AtLeast2Gpus {
  allocationCandidates(
    request: {
      query: "resources=CUSTOM_BAREMETAL:1"
      rootCapabilities: [{ key: "GPU_Count", operator: GTE, value: 2 }]
    }
  ) {
    candidates {
      host { name capabilities { key value } }
    }
  }
}`;

const WHY_NO_HOST = `# Each constraint, and how many hosts it leaves.
query WhyNoHost {
  explain(
    request: { query: "resources=VCPU:64,PGPU:1&required=CUSTOM_GPU_H100" }
    hints: { zone: "east" }
  ) {
    summary
    steps { constraint hostsRemaining }
    host(id: "gpu-2") { failure }
  }
}`;

const POLICY = `# A policy for the requests that choose the
# service class "example", and a dry run with it.
mutation Policy {
  setPolicy(
    input: {
      name: "example"
      scope: { serviceClass: "example" }
      filters: [{ name: "max-consumers", options: { max: 20 } }]
      weighers: [
        { name: "capability", weight: 2, options: { key: "cpu_generation" } }
        { name: "stack" }
      ]
    }
  ) {
    errors { code message }
  }
  schedule(
    input: {
      dryRun: true
      consumer: { id: "example-vm", projectId: "example", userId: "example" }
      request: { query: "resources=VCPU:4,MEMORY_MB:8192" }
      hints: { serviceClass: "example" }
    }
  ) {
    explanation {
      summary
      winner { policy scores { weigher weight score } }
    }
    errors { code message }
  }
}`;

const formatBatchItem = (gpuCount: number, index: number): string => `        {
          consumer: { id: "example-job-${index + 1}", projectId: "example", userId: "example" }
          request: {
            groups: [{ name: "gpus", count: ${gpuCount}, resources: [{ resourceClass: "PGPU", amount: 1 }] }]
          }
        }`;

const BATCH = `# Four jobs, packed onto the fewest hosts.
# Without dryRun, all are claimed or none.
mutation Batch {
  scheduleBatch(
    input: {
      strategy: "optimize"
      dryRun: true
      items: [
${[2, 3, 5, 6].map(formatBatchItem).join('\n')}
      ]
    }
  ) {
    hostsUsed
    lowerBound
    placements { consumerId candidate { host { name } } }
    errors { code message }
  }
}`;

const DEMO_ZONES = '00000000-0000-4000-a000-000000000001,00000000-0000-4000-a000-000000000002';
const ITEMS = ['tests-1', 'tests-2', 'tests-3', 'tests-4', 'docs-1', 'docs-2'];

const formatQueueItem = (item: string): string => `        {
          queue: "example-${item.split('-')[0]}"
          consumer: { id: "example-${item}", projectId: "example", userId: "example" }
          request: { query: "resources=CUSTOM_BAREMETAL:1&member_of=in:${DEMO_ZONES}" }
        }`;

const FAIR_QUEUE = `# Six jobs compete for four machines. One queue requests
# all four first, yet each queue is granted two.
# Then all six are removed, so this can run again.
mutation FairQueue(
  $jobs: [ID!]! = ${JSON.stringify(ITEMS.map((item) => `example-${item}`))}
) {
  enqueue(
    input: {
      items: [
${ITEMS.map(formatQueueItem).join('\n')}
      ]
    }
  ) {
    granted { consumerId candidate { host { name } } }
    waiting { consumerId position }
    errors { code message }
  }
  cancelQueueItems(input: { consumerIds: $jobs }) { errors { message } }
  release(input: { consumerIds: $jobs }) { errors { message } }
}`;

const MOVE = `# A live migration. The machine occupies both hosts
# from startMoves until finishMoves.
mutation LiveMigration($id: ID! = "example-move") {
  schedule(
    input: {
      consumer: { id: $id, projectId: "example", userId: "example" }
      request: { query: "resources=VCPU:4,MEMORY_MB:8192" }
      hints: { zone: "east" }
    }
  ) { errors { message } }
  startMoves(input: { moves: [{ consumerId: $id }] }) {
    consumers { move { source { name } destination { name } } }
    errors { code message }
  }
  finishMoves(input: { consumerIds: [$id] }) {
    consumers { host { name } }
    errors { code message }
  }
  release(input: { consumerIds: [$id] }) { errors { message } }
}`;

const DRAIN = `# The moves that would empty a host, stage by stage.
# It changes nothing. Schedule something there first,
# and pass each stage's tokens to startMoves.
query Drain {
  planDrain(providerIds: ["compute-1"]) {
    stages {
      consumerId
      destination { name }
      candidate { token }
    }
    unplaced { consumerId reason }
    objectiveBefore
    objectiveAfter
  }
}`;

const REBALANCE = `# At most 10 moves that make room for more large machines.
# It changes nothing. Try { consolidate: true } and
# { balanceClasses: ["VCPU"] } as the objective too.
query Rebalance {
  planRebalance(
    objective: { defragmentFor: { query: "resources=VCPU:32" } }
    maxMoves: 10
  ) {
    objectiveBefore
    objectiveAfter
    stages {
      consumerId
      source { name }
      destination { name }
      candidate { token }
    }
  }
}`;

const FAILURE_IMPACT = `# Would every consumer fit again if a rack failed?
# The worst rack comes first.
query RackFailure {
  failureImpact(domain: "rack") {
    name
    consumerCount
    unplacedCount
  }
}`;

const TOPOLOGY = `# Three jobs that no single host holds, in one rack.
mutation OneRack(
  $request: PlacementRequestInput = { query: "resources=VCPU:32" }
  $hints: HintsInput = { topologyLevels: ["host", "rack", "zone"] }
) {
  scheduleBatch(
    input: {
      dryRun: true
      items: [
        { consumer: { id: "rank-0", projectId: "example", userId: "example" }, request: $request, hints: $hints }
        { consumer: { id: "rank-1", projectId: "example", userId: "example" }, request: $request, hints: $hints }
        { consumer: { id: "rank-2", projectId: "example", userId: "example" }, request: $request, hints: $hints }
      ]
    }
  ) {
    placements { candidate { host { name aggregates { name } } } }
    errors { code message }
  }
}`;

const DASHBOARD = `# All that a capacity dashboard shows, in one request.
query Dashboard {
  fleetUsage { resourceClass capacity used free }
  roomForLargeVms: headroom(request: { query: "resources=VCPU:16,MEMORY_MB:65536" })
  aggregates(first: 10) {
    nodes { name usage { resourceClass capacity used } }
  }
  projectUsages(first: 10) {
    nodes { projectId consumerCount resources { resourceClass amount } }
  }
}`;

const SUBSCRIPTION = `# Changes to providers: those so far, then each
# new one as it is committed.
# allocationChanged and queueChanged work alike.
subscription Watch {
  providerChanged(fromStart: true) {
    action
    cursor
    provider { name }
  }
}`;

export const EXAMPLES: readonly string[] = [
  TWO_DISKS,
  GPUS_BY_NUMA_NODE,
  CLAIM,
  AT_LEAST_TWO_GPUS,
  WHY_NO_HOST,
  POLICY,
  BATCH,
  FAIR_QUEUE,
  MOVE,
  DRAIN,
  REBALANCE,
  FAILURE_IMPACT,
  TOPOLOGY,
  DASHBOARD,
  SUBSCRIPTION,
];
