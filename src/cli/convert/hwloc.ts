import { parse as parsePath } from 'node:path';
import { XmlElement } from '@rgrove/parse-xml';
import type { TextFile } from '../files/text.ts';
import { buildGpu, buildInventories, type FileProvider, type FleetBuilder } from './fleet-builder.ts';
import { getInfo, HwlocDocument, listChildren } from './hwloc-document.ts';

const MIB = 2 ** 20;
const GPU_BACKEND = /^(cuda|nvml|rsmi|levelzero|ze\d)/i;

interface NumaNode {
  readonly element: XmlElement;
  readonly cpuset: bigint;
  /** The CPUs that are counted on this node, and on no other. */
  ownedCpus: bigint;
  readonly devices: FileProvider[];
}

/** Adds the machine of one `lstopo --of xml` file: a root, its NUMA nodes, and each device below its local node. */
export function convertHwloc(file: TextFile, builder: FleetBuilder, nameOverride: string | undefined): void {
  const topology = new HwlocDocument(file);
  const objects = Map.groupBy(topology.listObjects(), ({ attributes }) => attributes.type);
  const [machine] = objects.get('Machine') ?? [];
  if (!machine || !objects.has('PU') || !objects.has('NUMANode')) {
    throw topology.createError(topology.root, 'needs objects of the types Machine, NUMANode and PU');
  }
  const hostName = getInfo(machine, 'HostName') ?? getInfo(topology.root, 'HostName');
  const name = nameOverride ?? (hostName && !/^localhost\b/.test(hostName) ? hostName : parsePath(file.path).name);
  if (name === '-') throw topology.createError(machine, 'has no host name. Give --name');

  const nodes = (objects.get('NUMANode') ?? []).flatMap((element): NumaNode | [] => {
    if (element.attributes.subtype !== 'GPUMemory')
      return { element, cpuset: topology.getCpuset(element), ownedCpus: 0n, devices: [] };
    builder.addWarning(name, 'NUMA nodes of GPU memory are not converted');
    return [];
  });
  // Nodes of different memory types share CPUs. The owner is the most local node, and then one of ordinary DRAM.
  const isSpecialMemory = ({ element }: NumaNode): number => Number((element.attributes.subtype ?? 'DRAM') !== 'DRAM');
  const owners = nodes.toSorted(
    (a, b) => countBits(a.cpuset) - countBits(b.cpuset) || isSpecialMemory(a) - isSpecialMemory(b),
  );
  for (const cpu of objects.get('PU') ?? []) {
    const cpuset = topology.getCpuset(cpu);
    const owner = owners.find((node) => node.cpuset & cpuset);
    if (owner) owner.ownedCpus |= cpuset;
    else builder.addWarning(name, 'CPUs that belong to no NUMA node are not converted');
  }

  const sharedDevices: FileProvider[] = [];
  const counts = { gpu: 0, nic: 0 };
  for (const element of objects.get('PCIDev') ?? []) {
    const { pci_type: type = '', pci_busid: address } = element.attributes;
    if (!/^[\da-f]{4} /i.test(type)) throw topology.createError(element, `pci_type="${type}" has no PCI class`);
    const kind = classifyDevice(type.slice(0, 4).toLowerCase(), listChildren(element, 'object'));
    if (kind !== 'gpu' && kind !== 'nic') {
      builder.addWarning(name, kind);
      continue;
    }
    const cpuset = topology.getCpuset(findLocalAncestor(element));
    const [localNode, otherNode] = nodes.filter(({ ownedCpus }) => ownedCpus & cpuset);
    const capabilities = { pci_address: address, pci_id: /\[(.*?)\]/.exec(type)?.[1] };
    const devices = localNode && !otherNode ? localNode.devices : sharedDevices;
    devices.push(buildDevice(kind, name, counts[kind]++, element, capabilities));
  }
  const isOutsidePci = (element: XmlElement): boolean => !!(element.parent as XmlElement).attributes.cpuset;
  for (const { attributes } of objects.get('OSDev')?.filter(isOutsidePci) ?? []) {
    builder.addWarning(name, `the device ${attributes.name} has no PCI address, and is not converted`);
  }

  const children = nodes.map(({ element, ownedCpus, devices }): FileProvider => {
    const { subtype, local_memory: memory } = element.attributes;
    if (memory === undefined) builder.addWarning(name, 'a NUMA node has no local_memory, and so no MEMORY_MB');
    const memoryBytes = memory === undefined ? 0 : topology.getInteger(element, 'local_memory');
    return {
      name: `${name}-numa${topology.getInteger(element, 'os_index')}`,
      traits: ['HW_NUMA_ROOT'],
      inventories: buildInventories({ VCPU: countBits(ownedCpus), MEMORY_MB: Math.floor(memoryBytes / MIB) }),
      capabilities: subtype ? { memory_type: subtype } : undefined,
      children: devices,
    };
  });
  const cpuModel = getInfo(objects.get('Package')?.[0] ?? machine, 'CPUModel');
  const capabilities = { cpu_model: cpuModel?.trim() };
  builder.addHost({ name, capabilities, children: [...children, ...sharedDevices] }, (message) =>
    topology.createError(machine, message),
  );
}

/** Returns the kind of a PCI device, or the reason that it is not converted. */
function classifyDevice(pciClass: string, osDevices: readonly XmlElement[]): 'gpu' | 'nic' | `${string} not converted` {
  const backends = osDevices.flatMap((device) => [device.attributes.name, getInfo(device, 'Backend')]);
  const hasBackend = (pattern: RegExp): boolean => backends.some((backend) => pattern.test(backend ?? ''));
  const isDisplay = pciClass.startsWith('03');
  // OpenCL alone does not identify a GPU, because FPGAs support it too.
  if (pciClass === '0302' || hasBackend(GPU_BACKEND) || (isDisplay && hasBackend(/^opencl/i))) return 'gpu';
  if (pciClass.startsWith('02') || pciClass === '0c06') return 'nic';
  const description = isDisplay ? 'display adapters without a compute driver' : `PCI devices of class ${pciClass}`;
  return `${description} are not converted`;
}

function buildDevice(
  kind: 'gpu' | 'nic',
  hostName: string,
  index: number,
  element: XmlElement,
  capabilities: FileProvider['capabilities'],
): FileProvider {
  const osDevices = listChildren(element, 'object');
  if (kind === 'gpu') {
    const model = osDevices.map((device) => getInfo(device, 'GPUModel')).find(Boolean);
    return buildGpu(hostName, index, model, capabilities);
  }
  return {
    name: `${hostName}-nic${index}`,
    inventories: { PCI_DEVICE: 1 },
    traits: ['CUSTOM_NETWORK_ADAPTER'],
    capabilities: { ...capabilities, interfaces: osDevices.flatMap(({ attributes }) => attributes.name ?? []) },
  };
}

/** I/O objects have no cpuset. Their locality is that of the nearest ancestor that has one. */
function findLocalAncestor(element: XmlElement): XmlElement {
  const isLocal = element.attributes.cpuset !== undefined || !(element.parent instanceof XmlElement);
  return isLocal ? element : findLocalAncestor(element.parent as XmlElement);
}

function countBits(bitmap: bigint): number {
  return bitmap.toString(2).replaceAll('0', '').length;
}
