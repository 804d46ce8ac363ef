import { networkInterfaces } from 'node:os';
import { checkHwloc } from './hwloc.ts';
import { checkKubernetes } from './kubernetes.ts';
import { checkSlurm } from './slurm.ts';

if (Object.keys(networkInterfaces()).join() !== 'lo') throw new Error('Start this with test/converters/run');
const [binDirectory] = process.argv.slice(2);
if (!binDirectory) throw new Error('Expected the directory of etcd, kube-apiserver and kubectl');
checkHwloc();
await checkSlurm();
await checkKubernetes(binDirectory);
console.log('berth convert agrees with hwloc, Slurm and Kubernetes');
