import assert from 'node:assert/strict';
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createTemporaryDirectory, findFreePort, Server } from '../support/processes.ts';
import { convertToHosts, runCommand, sumTotals } from './convert.ts';

/** Allocatable cpu and memory, which the API server rewrites in canonical form, with the expected VCPU and MEMORY_MB. */
const QUANTITIES = [
  ['64', '256Gi', 64, 262_144],
  ['3920m', '16393216Ki', 3, 16_009],
  ['1.5', '1.5Gi', 1, 1536],
  ['2e1', '129e6', 20, 123],
  ['0.1k', '1.1Ti', 100, 1_153_433],
  ['8000000u', '17G', 8, 16_212],
] as const;

/** Registers nodes with a real API server, and converts what kubectl prints. */
export async function checkKubernetes(binDirectory: string): Promise<void> {
  const directory = createTemporaryDirectory();
  const [etcdUrl, peerUrl] = [`http://127.0.0.1:${await findFreePort()}`, `http://127.0.0.1:${await findFreePort()}`];
  const etcd = new Server(etcdUrl, join(binDirectory, 'etcd'), [
    `--data-dir=${directory}/etcd`,
    `--listen-client-urls=${etcdUrl}`,
    `--advertise-client-urls=${etcdUrl}`,
    `--listen-peer-urls=${peerUrl}`,
  ]);
  await etcd.ready(async () => (await fetch(`${etcdUrl}/health`)).ok);

  const [port, token] = [await findFreePort(), randomUUID()];
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  writeFileSync(`${directory}/key.pem`, privateKey.export({ type: 'sec1', format: 'pem' }));
  writeFileSync(`${directory}/tokens.csv`, `${token},admin,1,system:masters\n`);
  writeFileSync(`${directory}/kubeconfig`, '');
  const apiServer = new Server(`https://127.0.0.1:${port}`, join(binDirectory, 'kube-apiserver'), [
    `--etcd-servers=${etcdUrl}`,
    '--bind-address=127.0.0.1',
    '--advertise-address=127.0.0.1',
    '--endpoint-reconciler-type=none',
    `--secure-port=${port}`,
    `--cert-dir=${directory}`,
    `--token-auth-file=${directory}/tokens.csv`,
    '--service-account-issuer=test',
    `--service-account-key-file=${directory}/key.pem`,
    `--service-account-signing-key-file=${directory}/key.pem`,
  ]);
  const connection = [
    `--kubeconfig=${directory}/kubeconfig`,
    `--cache-dir=${directory}/cache`,
    `--server=${apiServer.url}`,
    `--token=${token}`,
    `--certificate-authority=${directory}/apiserver.crt`,
  ];
  const runKubectl = (args: string[], input = '') =>
    runCommand(join(binDirectory, 'kubectl'), [...connection, ...args], { input });
  await apiServer.ready(async () => {
    await sleep(500);
    return runKubectl(['get', '--raw', '/readyz']);
  });

  const items = QUANTITIES.map(([cpu, memory], index) => ({
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name: `node-${index}`, labels: { 'topology.kubernetes.io/zone': 'east', firmware: '1.10', role: '' } },
    status: { capacity: { cpu: '999' }, allocatable: { cpu, memory, pods: '110', 'nvidia.com/gpu': String(index) } },
  }));
  runKubectl(['create', '--validate=false', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  runKubectl(['cordon', 'node-1']);
  const outputs = ['json', 'yaml'].map((format) => runKubectl(['get', 'nodes', '-o', format]));
  outputs.push(runKubectl(['get', '--raw', '/api/v1/nodes']));
  await apiServer.stop('SIGKILL');
  await etcd.stop();

  for (const output of outputs) {
    const hosts = convertToHosts(['kubernetes', '-'], output);
    assert.deepEqual(
      hosts.map((host) => [
        ...['VCPU', 'MEMORY_MB', 'PGPU'].map((name) => sumTotals(host, name)),
        'cordonReason' in host,
      ]),
      QUANTITIES.map(([, , cpus, memory], index) => [cpus, memory, index, index === 1]),
    );
    assert.deepEqual([hosts[0].aggregates, hosts[0].capabilities], [['east'], items[0]!.metadata.labels]);
  }
}
