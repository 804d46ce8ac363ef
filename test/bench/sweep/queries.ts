import { parseData } from '../client.ts';
import { generateArray } from '../fleets.ts';
import { CANDIDATE_APIS } from '../reads.ts';
import { getRackId } from './fleet.ts';
import type { Round, Scenario } from './scenario.ts';

const formatVmQuery = (n: number) => `resources=VCPU:1,MEMORY_MB:${256 + n},DISK_GB:10`;
const formatGpuQuery = (n: number) =>
  `resources_CPU=VCPU:1,MEMORY_MB:${256 + n}&${generateArray(3, (gpu) => `resources_${gpu}=PGPU:1`).join('&')}` +
  '&same_subtree=_CPU,_0,_1,_2&group_policy=none';

export const SEARCHES: Record<string, (n: number) => string> = {
  'on a shared pool': formatVmQuery,
  'with a rare trait': (n) => `${formatVmQuery(n)}&root_required=CUSTOM_RARE`,
  'in one of 200 aggregates': (n) => `${formatVmQuery(n)}&member_of=in:${generateArray(200, getRackId)}`,
  'of GPUs by NUMA node': formatGpuQuery,
  'in deep trees': (n) =>
    `resources_A=VCPU:1,MEMORY_MB:${256 + n}&resources_B=SRIOV_NET_VF:1&same_subtree=_A,_B&group_policy=none`,
  'that fit nowhere': (n) => `resources=VCPU:1,MEMORY_MB:${900_000 + n}`,
};

const TREE = 'name inventories { resourceClass used free } children { name inventories { used } children { name } }';
const USAGE = 'resourceClass capacity used';

function buildQueries({ fleet, roundIndex: n }: Round): Record<string, string> {
  const [startTime, endTime] = [3_600_000, 0].map((ageMs) => new Date(Date.now() - ageMs).toISOString());
  const formatRequest = (query: string) => `request: { query: "${query}" }`;
  return {
    'explain a fit': `explain(${formatRequest(formatVmQuery(n))}) { summary steps { hostsRemaining } }`,
    'explain a refusal': `explain(${formatRequest(SEARCHES['that fit nowhere']!(n))}) { summary }`,
    headroom: `headroom(${formatRequest(formatGpuQuery(n))})`,
    resourceProvider: `resourceProvider(name: "host18") { ${TREE} treeUsage { ${USAGE} } }`,
    'resourceProviders, 100 trees': `resourceProviders(filter: { rootsOnly: true }) { nodes { ${TREE} } }`,
    'resourceProviders, 100 with consumers': 'resourceProviders { nodes { consumers(first: 10) { nodes { id } } } }',
    'resourceProviders with a rare trait':
      'resourceProviders(filter: { traits: { required: ["CUSTOM_RARE"] } }) { nodes { id } }',
    consumer: `consumer(id: "${fleet.consumers[n]!.id}") { mappings { allocations { provider { name } } } }`,
    'consumers, 100': 'consumers(filter: { projectId: "project" }) { nodes { id host { name } } }',
    'consumers of a type that none has': 'consumers(filter: { type: "RARE" }) { nodes { id } }',
    aggregate: `aggregate(id: "${getRackId(n)}") { usage { ${USAGE} } providers { nodes { name } } }`,
    'aggregates, 1,000 with usage': `aggregates(first: 1000) { nodes { usage { ${USAGE} } } }`,
    fleetUsage: `fleetUsage { ${USAGE} }`,
    fullestHosts: `fullestHosts { name treeUsage { ${USAGE} } }`,
    projectUsage: 'projectUsage(projectId: "project") { consumerCount resources { amount } }',
    projectUsages: 'projectUsages { nodes { consumerCount } }',
    consumerTypeUsages: 'consumerTypeUsages { type resources { amount } }',
    usageReport: `usageReport(startTime: "${startTime}", endTime: "${endTime}") { resourceHours }`,
    failureDomainKinds: 'failureDomainKinds',
    failureDomains: 'failureDomains(domain: "zone") { name hosts(resourceClass: "VCPU") { used } }',
    'failureImpact of each host': 'failureImpact(first: 10) { name unplacedCount }',
    'planDrain of one host': 'planDrain(providerIds: ["host0"], timeLimitMs: 200) { stages { consumerId } }',
    'planRebalance for 200 ms': 'planRebalance(objective: { consolidate: true }, timeLimitMs: 200) { objectiveAfter }',
    traits: 'traits',
    resourceClasses: 'resourceClasses',
    policy: 'policy(name: "sweep") { version }',
    policies: 'policies { nodes { name } }',
    policyHistory: 'policyHistory(name: "sweep") { version }',
    effectivePolicy: 'effectivePolicy(projectId: "project", host: "host0") { weighers { name } }',
    schedulingRules: 'schedulingRules { filters { options } weighers { options } }',
    serverGroup: 'serverGroup(projectId: "project", name: "sweep") { memberCount }',
    serverGroups: 'serverGroups { nodes { name } }',
    'history, 100': 'history { nodes { command kind key } }',
    changeCursor: 'changeCursor',
    caller: 'caller { name }',
    tokens: 'tokens { nodes { name } }',
  };
}

export const QUERY_SCENARIOS: Scenario[] = [
  async ({ client, roundIndex: n, measure }) => {
    for (const [name, query] of Object.entries(SEARCHES)) {
      parseData(await measure(`allocationCandidates ${name}`, () => CANDIDATE_APIS.GraphQL(client, query(n), 1000)));
    }
  },
  async ({ client, measure }) => {
    const { resourceProvider } = await client.queryData('{ resourceProvider(name: "host0") { nodeId } }');
    await measure('node', () => client.queryData(`{ node(id: "${resourceProvider.nodeId}") { nodeId } }`));
  },
  async (round) => {
    for (const [name, field] of Object.entries(buildQueries(round))) {
      parseData(await round.measure(name, () => round.client.callGraphql(`{ ${field} }`)));
    }
  },
];
