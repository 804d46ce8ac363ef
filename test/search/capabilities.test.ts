import { beforeEach, expect, test } from 'vitest';
import { parseAmounts, useBerth } from '../support/berth.ts';
import { SeededRandom } from './random.ts';

const berth = useBerth();

const HOSTS = {
  small: { gpus: 1, arch: 'x86_64', 'cpu_info:features': ['aes', 'avx2'], smt: true, disks: '4' },
  medium: { gpus: 2, arch: 'aarch64', 'cpu_info:features': ['aes', 'mmx', 'avx'], smt: false, disks: '12' },
  large: { gpus: 100, arch: 'x86_64' },
  bare: {},
};

beforeEach(async () => {
  const trees = Object.entries(HOSTS).map(([name, values]) => ({
    name,
    inventories: [{ resourceClass: 'VCPU', total: 8 }],
    traits: name === 'large' ? ['CUSTOM_GOLD', 'COMPUTE_SECURITY_UEFI_SECURE_BOOT', 'HW_CPU_HYPERTHREADING'] : [],
    capabilities: Object.entries(values).map(([key, value]) => ({ key, value })),
  }));
  await berth.mutateOrThrow('syncProviderTrees', { trees });
});

const QUERY =
  'query($request: PlacementRequestInput!) { allocationCandidates(request: $request) { candidates { host { name } } } }';

async function findHostNames(request: object): Promise<string> {
  const { allocationCandidates } = await berth.queryData(QUERY, { request });
  return allocationCandidates.candidates.map(({ host }: any) => host.name).join(' ');
}

test.each([
  ['gpus', 'EQ', 2, 'medium'],
  ['gpus', 'NE', 2, 'small large'],
  ['gpus', 'LT', 2, 'small'],
  ['gpus', 'LTE', 2, 'small medium'],
  ['gpus', 'GT', 2, 'large'],
  ['gpus', 'GTE', 2, 'medium large'],
  ['disks', 'GTE', 5, 'medium'],
  ['smt', 'EQ', false, 'medium'],
  ['arch', 'ONE_OF', ['aarch64', 'riscv'], 'medium'],
  ['arch', 'CONTAINS', '86', 'small large'],
  ['cpu_info:features', 'CONTAINS', 'avx', 'medium'],
  ['cpu_info:features', 'CONTAINS_ALL', ['aes', 'avx2'], 'small'],
  ['cpu_info:features', 'HAS_SUBSTRING', 'avx', 'small medium'],
  ['smt', 'EXISTS', null, 'small medium'],
  ['constructor', 'EXISTS', null, ''],
])('%s %s %j holds alike on a group, the root and a listing', async (key, operator, value, expected) => {
  const capabilities = [{ key, operator, value }];
  const resources = parseAmounts('VCPU:1');
  expect(await findHostNames({ groups: [{ resources }], rootCapabilities: capabilities })).toBe(expected);
  expect(await findHostNames({ groups: [{ resources, capabilities }] })).toBe(expected);
  expect(await findHostNames({ groups: [{ name: 'cpu', resources, capabilities }] })).toBe(expected);
  const listing =
    'query($filter: ResourceProviderFilterInput) { resourceProviders(filter: $filter) { nodes { name } } }';
  const { resourceProviders } = await berth.queryData(listing, { filter: { capabilities } });
  expect(resourceProviders.nodes.map(({ name }: any) => name).join(' ')).toBe(expected);
});

test.each([
  ['capabilities:gpus', '= 2', 'medium large'],
  ['capabilities:gpus', '>= 2', 'medium large'],
  ['capabilities:gpus', '>=2', 'medium large'],
  ['capabilities:gpus', '== 2', 'medium'],
  ['capabilities:gpus', '!= 2', 'small large'],
  ['capabilities:gpus', '<= 2', 'small medium'],
  ['capabilities:gpus', '< 2', 'small'],
  ['capabilities:gpus', '> 2', 'large'],
  ['capabilities:gpus', '2', 'medium'],
  ['capabilities:gpus', 's< 2', 'small large'],
  ['capabilities:arch', 's== x86_64', 'small large'],
  ['capabilities:arch', 's!= x86_64', 'medium'],
  ['capabilities:arch', 's>= b', 'small large'],
  ['capabilities:arch', '<in> arch', 'medium'],
  ['capabilities:arch', '<or> aarch64 <or> riscv', 'medium'],
  ['capabilities:arch', 'x86', ''],
  ['capabilities:smt', 'True', 'small'],
  ['capabilities:cpu_info:features', '<in> avx', 'small medium'],
  ['capabilities:cpu_info:features', '<all-in> aes mmx', 'medium'],
  ['trait:CUSTOM_GOLD', 'required', 'large'],
  ['trait:CUSTOM_GOLD', 'forbidden', 'small medium bare'],
  ['resources:DISK_GB', '0', 'small medium large bare'],
  ['resources_extra:VCPU', '8', ''],
  ['capabilities:cpu_info:features', '<all-in> aes avx', 'small medium'],
  ['hw:cpu_policy', 'shared', 'small medium large bare'],
  ['hw:watchdog_action', 'reset', 'small medium large bare'],
  ['os:secure_boot', 'required', 'large'],
  ['os:secure_boot', 'optional', 'small medium large bare'],
  ['hw:cpu_thread_policy', 'require', 'large'],
  ['hw:cpu_thread_policy', 'isolate', 'small medium bare'],
  ['hw:tpm_version', '2.0', ''],
  ['hw:mem_encryption', 'True', ''],
  ['hw:mem_encryption', 'False', 'small medium large bare'],
])('the extra spec %s=%s', async (key, value, expected) => {
  expect(await findHostNames({ extraSpecs: { 'resources:VCPU': '1', [key]: value } })).toBe(expected);
});

test.each([
  ['capabilities:gpus', '>= many'],
  ['resources:VCPU', '-1'],
  ['trait:CUSTOM_GOLD', 'yes'],
  ['group_policy', 'apart'],
  ['os:secure_boot', 'constructor'],
  ['hw:cpu_policy', 'dedicated'],
  ['hw:numa_nodes', '2'],
  ['hw:mem_page_size', 'large'],
  ['pci_passthrough:alias', 'a100:1'],
  ['accel:device_profile', 'fpga'],
  ['aggregate_instance_extra_specs:ssd', 'true'],
  ['gpus', '>= 2'],
])('the extra spec %s=%s is an error that names the key', async (key, value) => {
  const { errors } = await berth.graphql(QUERY, { request: { extraSpecs: { 'resources:VCPU': '1', [key]: value } } });
  expect(errors).toMatchObject([{ message: expect.stringContaining(key), extensions: { code: 'INVALID' } }]);
});

test('scrambled extra specs get an answer or a refusal', async () => {
  const random = new SeededRandom(1);
  const fragments = [
    'resources',
    'trait',
    'capabilities',
    ':',
    '1',
    '_',
    'VCPU',
    '<or>',
    '<in>',
    's',
    '>=',
    '=',
    ' ',
    '\0',
    '1e999',
    '\ud800',
    'required',
    '__proto__',
  ];
  const createRandomText = () => Array.from({ length: random.nextInt(0, 4) }, () => random.pick(fragments)).join('');
  const codes = new Set();
  for (let round = 0; round < 300; round++) {
    const key = random.pick(['capabilities:', 'resources', 'trait', '']) + createRandomText();
    const { errors } = await berth.graphql(QUERY, {
      request: { extraSpecs: { 'resources:VCPU': '1', [key]: createRandomText() } },
    });
    codes.add(errors?.[0].extensions.code);
  }
  expect(codes).toEqual(new Set([undefined, 'INVALID']));
});
