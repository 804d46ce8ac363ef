import { defineFilter, type Plugin } from 'berth';

const named = defineFilter({
  name: 'named',
  description: 'Keeps the hosts whose name begins with "node".',
  prepare: () => (host) => host.root.name.startsWith('node'),
});

defineFilter({
  name: 'wrong',
  description: 'Were the types to decay to `any`, this would compile.',
  // @ts-expect-error A host has no such field.
  prepare: () => (host) => host.colour === 'red',
});

export default { filters: [named] } satisfies Plugin;
