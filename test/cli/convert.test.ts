import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseQuantity } from '../../src/cli/convert/quantity.ts';
import { readFleetFile } from '../../src/cli/files/fleet-file.ts';
import { resolveFleet, resolveProviderSpellings } from '../../src/cli/files/resolve.ts';
import { runCli } from './run.ts';
import { useTemporaryFiles } from './temporary-files.ts';

// test/converters compares the same converters with hwloc, Slurm and Kubernetes themselves.

const writeFile = useTemporaryFiles();

/** Also checks that `apply` accepts the YAML output. */
async function convertFiles(args: string[], stdin = '') {
  const { stdout, stderr, code } = await runCli(['convert', ...args], { stdin });
  expect(code, stderr).toBe(0);
  resolveProviderSpellings(resolveFleet(await readFleetFile(writeFile('fleet.yaml', stdout))));
  return { ...JSON.parse((await runCli(['convert', '--json', ...args], { stdin })).stdout), stderr };
}

async function expectRejection(format: string, stdin: string, message: string) {
  const result = await runCli(['convert', format, '-'], { stdin });
  expect(result).toEqual({ code: 1, stdout: '', stderr: expect.stringContaining(message) });
}

describe('hwloc', () => {
  const formatDevice = (pciClass: string, ...osDevices: string[]) =>
    `<object type="PCIDev" pci_type="${pciClass} [10de:0001]">${osDevices.map((name) => `<object type="OSDev" name="${name}"/>`).join('')}</object>`;
  const XML = `<topology version="2.0">
    <object type="Machine" cpuset="0x1,,0x3"><info name="HostName" value="box"/>
      <object type="Package" cpuset="0x3">
        <object type="NUMANode" os_index="2" cpuset="0x3" subtype="HBM" local_memory="1048576"/>
        <object type="NUMANode" os_index="0" cpuset="0x3" local_memory="4194303"/>
        <object type="PU" cpuset="0x1"/><object type="PU" cpuset="0x2"/>
        <object type="Bridge">${formatDevice('0302', 'cuda0', 'nvml0')}${formatDevice('0300', 'card0')}</object>
      </object>
      <object type="Package" cpuset="0x1,,0x0">
        <object type="NUMANode" os_index="1" cpuset="0x1,,0x0" local_memory="2097152"/>
        <object type="PU" cpuset="0x1,,0x0"/>${formatDevice('0300', 'opencl0d0')}
      </object>${formatDevice('0207', 'ib0', 'mlx5_0')}
    </object></topology>`;

  test('counts each CPU and device once, below its local NUMA node', async () => {
    const { providers, stderr } = await convertFiles(['hwloc', '-'], XML);
    const summarizeTree = ({ name, inventories, children = [] }: any): any => [
      name,
      inventories,
      ...children.map(summarizeTree),
    ];
    expect(providers[0].children.map(summarizeTree)).toEqual([
      ['box-numa2', { MEMORY_MB: 1 }],
      ['box-numa0', { VCPU: 2, MEMORY_MB: 3 }, ['box-gpu0', { PGPU: 1 }]],
      ['box-numa1', { VCPU: 1, MEMORY_MB: 2 }, ['box-gpu1', { PGPU: 1 }]],
      ['box-nic0', { PCI_DEVICE: 1 }],
    ]);
    expect(stderr).toBe('box: display adapters without a compute driver are not converted\n');
  });

  test('names a host after its file if the topology does not', async () => {
    const paths = ['a.xml', 'b.xml'].map((name) => writeFile(name, XML.replace('box', 'localhost')));
    expect((await convertFiles(['hwloc', ...paths])).providers).toMatchObject([{ name: 'a' }, { name: 'b' }]);
  });

  test.each([
    ['4194303', '4 GB', '-:5: NUMANode: local_memory="4 GB" is not an integer'],
    ['"PU" cpuset="0x2"', '"PU" cpuset="2"', '-:6: PU: cpuset="2" is not a bitmap'],
    ['</topology>', '', 'is not the XML that "lstopo --of xml" writes'],
    [' version="2.0"', '', '-:1: XML version 1 is not 2 or 3'],
    ['box', 'localhost', 'has no host name. Give --name'],
  ])('rejects %s replaced by %j', (from, to, message) => expectRejection('hwloc', XML.replace(from, to), message));
});

describe('kubernetes', () => {
  const YAML = `kind: List
items:
- kind: Node
  metadata:
    name: a
    labels: { topology.kubernetes.io/zone: east, fw: 1.10, x/a.b: "1", x/a-b: "", nvidia.com/gpu.product: L4 }
  spec: { unschedulable: true, taints: [{ key: dedicated, effect: NoSchedule }] }
  status:
    allocatable:
      cpu: 3920m
      memory: 16393216Ki
      ephemeral-storage: "107374182400"
      nvidia.com/gpu: 2
      example.com/fpga: 1k
      hugepages-2Mi: 0
      pods: 110
`;

  test('converts allocatable resources, labels, zones and cordons', async () => {
    const { aggregates, providers, stderr } = await convertFiles(['kubernetes', '-'], YAML);
    const gpu = { inventories: { PGPU: 1 }, traits: ['CUSTOM_GPU_L4'] };
    expect(aggregates).toEqual([{ name: 'east', zone: 'east' }]);
    expect(providers).toMatchObject([
      {
        inventories: { VCPU: 3, MEMORY_MB: 16_009, DISK_GB: 100, CUSTOM_EXAMPLE_COM_FPGA: 1000 },
        capabilities: { fw: '1.10' },
        aggregates: ['east'],
        cordonReason: 'Unschedulable in Kubernetes',
        children: [gpu, gpu],
      },
    ]);
    expect(stderr.trim().split('\n')).toEqual([
      'a: cpu 3920m is rounded down to 3',
      'a: the resource pods is not converted',
      'a: the taint dedicated:NoSchedule is not converted',
    ]);
  });

  test.each([
    [YAML.replace('16393216Ki', '16GB'), '-:11: items[0].status.allocatable.memory: "16GB" is not a valid quantity'],
    [YAML.replace('gpu: 2', 'gpu: 1G'), '-:13: items[0].status.allocatable.nvidia.com/gpu: 1000000000 exceeds'],
    [YAML.replace('kind: Node', 'kind: Pod'), '-:3: items[0].kind: must be Node'],
    [
      '{"items": [\n{"metadata": {"name": "a"}},\n{"metadata": {"name": "a"}}]}',
      '-:3: items[1].metadata.name: "a" is defined',
    ],
    ['{"kind": "NodeList",\n"items": [\n{},\n]\n, "apiVersion": "v1"}', '-:4: is not JSON'],
    ['{"items": [\n{"metadata"', '-:2: is not JSON'],
    ['{"items": []}', 'No hosts are defined'],
    ['NAME STATUS\na Ready', 'kubectl get nodes -o json'],
  ])('rejects malformed input %#', (input, message) => expectRejection('kubernetes', input, message));

  test('every spelling of a quantity has the same value', async () => {
    const property = fc.property(fc.nat(2 ** 30), (mebibytes) => {
      const bytes = BigInt(mebibytes) << 20n;
      const spellings = [
        `${mebibytes}Mi`,
        `${(mebibytes / 1024).toFixed(10)}Gi`,
        `${bytes}`,
        `+${bytes}000m`,
        `0.${bytes}e${String(bytes).length}`,
      ];
      for (const text of spellings) expect(parseQuantity(text, 2 ** 20)).toEqual({ value: mebibytes, isExact: true });
      expect(parseQuantity(`${bytes + 1_048_575n}`, 2 ** 20)).toEqual({ value: mebibytes, isExact: false });
    });
    await fc.assert(property, { seed: 1 });
  });
});

describe('slurm', () => {
  test('converts nodes, partitions and switches', async () => {
    const paths = ['topology.conf', 'slurm.conf'].map((name) => `${import.meta.dirname}/fixtures/${name}`);
    const { aggregates, providers, stderr } = await convertFiles(['slurm', ...paths]);
    const hosts = Object.fromEntries(providers.map((host: any) => [host.name, host]));
    expect(Object.keys(hosts).slice(0, 10).join(' ')).toBe('cpu08 cpu09 cpu10 login gpu1 gpu2 r1n1 r1n3 r2n1 r2n3');
    expect(hosts).toMatchObject({
      cpu09: {
        inventories: { VCPU: 32, MEMORY_MB: 128_000, DISK_GB: 200 },
        traits: ['CUSTOM_AVX512', 'CUSTOM_IB_HDR'],
        aggregates: ['all', 'batch', 'rack-s0'],
        cordonReason: 'power',
      },
      gpu2: {
        inventories: { MEMORY_MB: { total: 512_000, reserved: 2048 } },
        aggregates: ['all', 'rack-s1'],
        children: ['A100', 'A100', 'T4'].map((model) => ({
          inventories: { PGPU: 1 },
          traits: [`CUSTOM_GPU_${model}`],
        })),
      },
      r1n1: { inventories: { VCPU: { total: 16, reserved: 2 } } },
      cores: { inventories: { VCPU: 8, CUSTOM_LICENSE: 2048 } },
      drained: { cordonReason: 'fan #2' },
    });
    expect(aggregates).toContainEqual({ name: 'rack-s0', metadata: { rack: 's0' } });
    expect(stderr).toContain('r1n1 and 3 others: Weight is not converted');
    expect(stderr).toContain('partition batch: MaxTime is not converted');
  });

  test('does not guess an amount that is missing', async () => {
    const { providers, stderr } = await convertFiles(['slurm', '-'], 'NodeName=a CPUs=4');
    expect([providers[0].inventories, stderr]).toEqual([{ VCPU: 4 }, 'a: has no RealMemory, and so no MEMORY_MB\n']);
  });

  test.each([
    ['NodeName=b RealMemory=64G', '-:2: RealMemory: "64G" is not an integer'],
    ['NodeName=b RealMemroy=1', '-:2: RealMemroy: is not a parameter of a node'],
    ['NodeName=b Gres=gpu:a:b:2', '-:2: Gres: "gpu:a:b:2" is not NAME[:TYPE]:COUNT'],
    ['NodeName=b CPUs 4', '-:2: expected KEY=VALUE, not "CPUs 4"'],
    ['NodeName=b[1-4', '-:2: NodeName: "b[1-4" has an invalid range'],
    ['NodeName=b[1-99999999]', 'exceeds the limit of 1000000 names'],
    ['NodeName=a', '-:2: NodeName: "a" is defined more than once'],
    ['PartitionName=p Nodes=b', '-:2: Nodes: no NodeName line defines "b"'],
    ['Include missing.conf', '-:2: Include: missing.conf: no such file'],
  ])('rejects %s', (line, message) => expectRejection('slurm', `NodeName=a\n${line}`, message));
});
