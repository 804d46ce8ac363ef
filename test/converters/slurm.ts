import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { hostname, userInfo } from 'node:os';
import { join } from 'node:path';
import { createTemporaryDirectory, findFreePort, Server } from '../support/processes.ts';
import { convertToHosts, runCommand, sumTotals } from './convert.ts';

/** Starts slurmctld on the fixture, and compares each node with `scontrol show nodes`. */
export async function checkSlurm(): Promise<void> {
  const directory = createTemporaryDirectory();
  const configPath = join(directory, 'slurm.conf');
  const fixture = readFileSync(join(import.meta.dirname, '../cli/fixtures/slurm.conf'), 'utf8');
  const settings = `SlurmctldHost=${hostname().split('.')[0]}(127.0.0.1)
    SlurmctldPort=${await findFreePort()}
    SlurmdPort=${await findFreePort()}
    SlurmUser=${userInfo().username}
    AuthType=auth/none
    CredType=cred/none
    SelectType=select/cons_tres
    StateSaveLocation=${directory}
    SlurmctldPidFile=${directory}/pid
    Include nodes.conf`;
  writeFileSync(configPath, settings.replace(/^ +/gm, ''));
  const options = { env: { ...process.env, SLURM_CONF: configPath } };
  // slurmctld hides a node whose address does not resolve.
  writeFileSync(join(directory, 'nodes.conf'), fixture);
  const withAddresses = fixture.replace(/^NodeName=(?!DEFAULT)(\S+)/gim, (match, names) => {
    const addresses = runCommand('scontrol', ['show', 'hostnames', names], options).trim().replace(/.+/g, '127.0.0.1');
    return `${match} NodeAddr=${addresses.replaceAll('\n', ',')}`;
  });
  writeFileSync(join(directory, 'nodes.conf'), withAddresses);
  const server = new Server('slurmctld', 'slurmctld', ['-D'], options);
  const showNodes = () => runCommand('scontrol', ['--oneliner', 'show', 'nodes'], options);
  await server.ready(async () => showNodes(), 30);
  const lines = showNodes().trim().split('\n');
  await server.stop();

  const sortWords = (words: string[] = []) => words.toSorted().join();
  const expected = lines.map((line) => {
    const getField = (key: string) => new RegExp(`\\b${key}=(\\S+)`).exec(line)?.[1]?.replace('(null)', '') ?? '';
    const gpuCounts = getField('Gres').matchAll(/gpu:\w+:(\d+)/g);
    return {
      name: getField('NodeName'),
      cpus: Number(getField('CPUTot')),
      reservedCpus: Number(getField('CPUTot')) - Number(getField('CPUEfctv')),
      memory: Number(getField('RealMemory')),
      reservedMemory: Number(getField('MemSpecLimit')),
      gpus: gpuCounts.reduce((sum, [, count]) => sum + Number(count), 0),
      features: sortWords(getField('AvailableFeatures').toUpperCase().replaceAll('-', '_').split(',')),
      partitions: sortWords(getField('Partitions').split(',')),
      isCordoned: /DOWN|DRAIN/.test(getField('State')),
    };
  });
  const actual = convertToHosts(['slurm', configPath]).map((host) => ({
    name: host.name,
    cpus: sumTotals(host, 'VCPU'),
    reservedCpus: host.inventories.VCPU.reserved ?? 0,
    memory: sumTotals(host, 'MEMORY_MB'),
    reservedMemory: host.inventories.MEMORY_MB.reserved ?? 0,
    gpus: sumTotals(host, 'PGPU'),
    features: sortWords(
      host.traits.filter((trait: string) => !/BANDWIDTH/.test(trait)).map((trait: string) => trait.slice(7)),
    ),
    partitions: sortWords(host.aggregates),
    isCordoned: host.cordonReason !== undefined,
  }));
  const indexByName = (nodes: { name: string }[]) => Object.fromEntries(nodes.map((node) => [node.name, node]));
  assert.deepEqual(indexByName(actual), indexByName(expected));
}
