import { RangeExpander } from '../files/host-ranges.ts';
import { formatAggregateName } from '../files/hosts-csv.ts';
import type { FileProvider, FleetBuilder } from './fleet-builder.ts';
import { convertSlurmNode, getCordonReason, listFeatures, mergeNodeParameters } from './slurm-node.ts';
import type { SlurmLine, SlurmParameter } from './slurm-syntax.ts';

/** Adds the nodes of slurm.conf, with its partitions as aggregates, and the leaf switches of topology.conf as racks. */
export function convertSlurm(lines: readonly SlurmLine[], builder: FleetBuilder): void {
  const linesByKey = Map.groupBy(lines, ({ subject }) => subject.key.toLowerCase());
  const getLines = (...keys: string[]): SlurmLine[] => keys.flatMap((key) => linesByKey.get(key) ?? []);
  const expander = new RangeExpander();
  const expandNames = ({ value, createError }: SlurmParameter): string[] => expander.expandList(value, createError);
  const hostsByFeature = new Map<string, FileProvider[]>();
  const nodeSets = new Map<string, FileProvider[]>();
  const findHosts = (parameter: SlurmParameter | undefined): FileProvider[] => {
    if (parameter?.value.toUpperCase() === 'ALL') return [...builder.hosts.values()];
    return (parameter ? expandNames(parameter).filter(Boolean) : []).flatMap((name) => {
      const hosts = nodeSets.get(name) ?? builder.hosts.get(name);
      if (hosts) return hosts;
      throw parameter?.createError(`no NodeName line defines "${name}"`);
    });
  };

  let defaults: SlurmLine['parameters'] = new Map();
  for (const { subject, parameters } of getLines('nodename')) {
    const merged = mergeNodeParameters(defaults, parameters);
    if (isDefault(subject)) defaults = merged;
    for (const name of isDefault(subject) ? [] : expandNames(subject)) {
      if (/[[\]]/.test(name)) throw subject.createError(`"${subject.value}" has an invalid range`);
      const host = convertSlurmNode(name, merged, builder);
      builder.addHost(host, subject.createError);
      for (const feature of listFeatures(merged)) hostsByFeature.getOrInsert(feature, []).push(host);
    }
  }

  for (const { subject, parameters } of getLines('nodeset')) {
    const featured = hostsByFeature.get(parameters.get('feature')?.value ?? '') ?? [];
    nodeSets.set(subject.value, [...featured, ...findHosts(parameters.get('nodes'))]);
  }

  for (const { subject, parameters } of getLines('downnodes')) {
    const reason = getCordonReason(parameters.get('state') ?? { ...subject, value: 'DOWN' }, parameters.get('reason'));
    for (const host of findHosts(subject)) host.cordonReason = reason;
  }

  let defaultNodes: SlurmParameter | undefined;
  for (const { subject, parameters } of getLines('partitionname')) {
    const nodes = parameters.get('nodes') ?? defaultNodes;
    if (isDefault(subject)) defaultNodes = nodes;
    else for (const host of findHosts(nodes)) builder.addToAggregate(host, { name: subject.value });
    for (const [key, parameter] of parameters) {
      if (key !== 'nodes') builder.addWarning(`partition ${subject.value}`, `${parameter.key} is not converted`);
    }
  }

  const rackedHosts = new Set<FileProvider>();
  for (const { subject, parameters } of getLines('switchname', 'blockname')) {
    const rack = { name: formatAggregateName('rack', subject.value), metadata: { rack: subject.value } };
    if (parameters.has('switches')) builder.addWarning(`switch ${subject.value}`, 'only leaf switches are converted');
    for (const host of findHosts(parameters.get('nodes'))) {
      if (rackedHosts.has(host))
        builder.addWarning(host.name, 'is on several switches, and only the first is its rack');
      else builder.addToAggregate(host, rack);
      rackedHosts.add(host);
    }
  }
}

function isDefault({ value }: SlurmParameter): boolean {
  return value.toUpperCase() === 'DEFAULT';
}
