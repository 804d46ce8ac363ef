import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { readFleetFile } from '../../src/cli/files/fleet-file.ts';
import { interpretNumber } from '../../src/cli/files/numbers.ts';
import type { FileOptions } from '../../src/cli/files/options.ts';
import { resolveFleet, resolveProviderSpellings } from '../../src/cli/files/resolve.ts';
import { useTemporaryFiles } from './temporary-files.ts';

const writeFile = useTemporaryFiles();
const RACK = { id: '00000000-0000-4000-b000-000000000001', name: 'Zürich 1', zone: 'zürich', metadata: [] };

async function readFleet(name: string, content: string | Uint8Array, options?: FileOptions) {
  const fleet = resolveProviderSpellings(resolveFleet(await readFleetFile(writeFile(name, content), options), [RACK]));
  const getInputs = (entries: { input: any }[] = []) => entries.map(({ input }) => input);
  return {
    aggregates: getInputs(fleet.aggregates),
    trees: getInputs(fleet.providers),
    policies: getInputs(fleet.policies),
  };
}

describe('a CSV of hosts', () => {
  const CLEAN = `name,VCPU,VCPU:allocationRatio,MEMORY_MB,traits,aggregates
a,64,1.5,262144,CUSTOM_A CUSTOM_B,Zürich 1
b,,,1048576,,
`;
  const HOSTS = [
    {
      name: 'a',
      inventories: [
        { resourceClass: 'VCPU', total: 64, allocationRatio: 1.5 },
        { resourceClass: 'MEMORY_MB', total: 262_144 },
      ],
      traits: ['CUSTOM_A', 'CUSTOM_B'],
      aggregates: [RACK.id],
    },
    { name: 'b', inventories: [{ resourceClass: 'MEMORY_MB', total: 1_048_576 }], traits: [], aggregates: [] },
  ];
  const german = CLEAN.replaceAll(',', ';').replace('1.5', '1,5');

  test.each<[string, string | Uint8Array, FileOptions?]>([
    ['clean', CLEAN],
    ['semicolons and decimal commas', german],
    ['points between thousands', german.replace('262144', '262.144').replace('1048576', '1.048.576')],
    ['commas between thousands', CLEAN.replace('262144', '"262,144"').replace('1048576', '"1,048,576"')],
    ['spaces between thousands', german.replace('262144', '262\u202f144')],
    ['a named decimal mark', CLEAN.replace('262144', '"262,144"'), { decimalMark: '.' }],
    ['whole numbers with decimals', CLEAN.replace('64', '64.00')],
    ['tabs in UTF-16', Buffer.from(`\ufeff${CLEAN.replaceAll(',', '\t')}`, 'utf16le')],
    ['a byte-order mark and CRLF', `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`],
    ['old Mac line ends', CLEAN.replaceAll('\n', '\r')],
    ['a named encoding', Buffer.from(CLEAN, 'latin1'), { encoding: 'windows-1252' }],
    ['a title and empty rows', `sep=,\nHosts; by name, March,,\n,,,\n${CLEAN.replace('\nb', '\n,,,\n\nb')}`],
    ['typed titles', CLEAN.replace(/.*/, ' Host Name ,vCPU,vcpu allocation ratio,Memory (MB),Traits,AGGREGATES')],
    ['the titles of a trace', CLEAN.replace('VCPU,VCPU:', 'vcpus,vcpus:').replace('MEMORY_MB', 'memory_mib')],
    ['decomposed Unicode', CLEAN.normalize('NFD')],
    [
      'mapped and ignored columns',
      CLEAN.replace('name,VCPU', 'Machine,# Cores').replace(/(?<=.)$/gm, ',9'),
      {
        mapColumn: [
          ['machine', 'name'],
          ['# Cores', 'VCPU'],
        ],
        ignoreColumn: ['9'],
      },
    ],
    ['a repeated header', CLEAN.replace('\nb', `\n${CLEAN.split('\n')[0]}\nb`)],
    ['numbered rows', CLEAN.replace(/^(?=.)/gm, '#1,')],
    ['an empty first column', CLEAN.replace(/^(?=.)/gm, ',')],
    [
      'comment rows and columns',
      `${CLEAN.replace('aggregates', 'aggregates,# Notes').replace('h 1', 'h 1,new').replace(/,\n$/, ',,\n')}# Sum,64`,
    ],
  ])('with %s', async (_, content, options) => {
    expect((await readFleet('hosts.csv', content, options)).trees).toEqual(HOSTS);
  });

  test('builds trees, and keeps versions as text', async () => {
    const csv = 'name,parent,PGPU,capability:fw,capability:gb,capability:ecc\ngpu,h,1,1.10,80,TRUE\nh,,,,,';
    const capabilities = [
      { key: 'fw', value: '1.10' },
      { key: 'gb', value: 80 },
      { key: 'ecc', value: true },
    ];
    const gpu = { name: 'gpu', inventories: [{ resourceClass: 'PGPU', total: 1 }], capabilities };
    expect((await readFleet('h.csv', csv)).trees).toEqual([
      { name: 'h', inventories: [], capabilities: [], children: [gpu] },
    ]);
  });

  test.each<[string | Uint8Array, string]>([
    ['name;DISK_GB\n\na;1.500', 'h.csv:3: DISK_GB: "1.500" may mean 1.5 or 1500'],
    ['name,MEMORY_MB\na,1.05E+06', 'h.csv:2: MEMORY_MB: "1.05E+06" may have been rounded'],
    ['name,VCPU\n"a\nb",1\nc,many', 'h.csv:4: VCPU: "many" is not a number'],
    ['name,VCPU\na,-1', 'h.csv:2: VCPU: must be at least 1'],
    ['name,VCPU,VCPU:reserved\na,1,2', 'h.csv:2: VCPU:reserved: must not exceed total'],
    ['name,parent,traits\nh,,CUSTOM_A\ng,h,FAST', 'h.csv:3: traits: FAST is not a standard trait'],
    ['name,aggregates\na,ZÜRICH-1', 'h.csv:2: aggregates: "ZÜRICH-1" looks like the aggregate "Zürich 1"'],
    ['name,aggregates\na,east\nb,East.', 'h.csv:3: aggregates: "East." looks like the aggregate "east"'],
    ['name,zone,aggregates\na,east,\nb,East,', 'h.csv:3: zone: "East" looks like the aggregate "east"'],
    ['name,zone\na,east', 'h.csv:1: zone: needs a column "aggregates"'],
    ['name,VCPU\n#REF!,1', 'h.csv:2: name: "#REF!" is the error of a formula'],
    ['name,CPUS\na,1', 'h.csv:1: CPUS: is not a known column'],
    [
      'name,Cores,RAM,VCPU,Owner,Row,Tag\na,1,1,1,1,1,1',
      ':1: Cores, RAM, Owner, Row, Tag: are not known columns. Give --map-column',
    ],
    ['Host,# Cores,# Memory\na,8,64 GB', 'h.csv:1: # Cores, # Memory: are not known columns'],
    ['name,# VCPU\na,8', 'h.csv:1: # VCPU: is not a known column'],
    ['name,VCPU,MEMORY_MB\na,8,1024\nb,2048', 'h.csv:3: the row "b" has 2 of the header\'s 3 cells'],
    ...['Total (2 hosts)', 'Summe', 'Gesamt', 'Yhteensä', 'All hosts', '总计'].map((label): [string, string] => [
      `name,VCPU,MEMORY_MB\ncn1,8,1024\ncn2,4,512\n${label},12,1536`,
      `h.csv:4: name: "${label}" looks like a sum`,
    ]),
    ['name,VCPU\nn[9-1],1', 'h.csv:2: name: "[9-1]" is not an ascending range'],
    ['name,VCPU\nn[1-2000][1-2000][1-2000],1', 'exceeds the limit of 1000000 names'],
    ['name,VCPU\nn[1-3],1\nn2,1', 'h.csv:3: name: "n2" is given more than once'],
    ['name,VCPU\nnode1,1\nNode1,1', 'h.csv:3: name: "Node1" looks like the provider "node1"'],
    ['name,VCPU,vcpu\na,1,2', 'h.csv:1: vcpu: two columns have this title'],
    ['name,VCPU\na,1,024', 'h.csv:2: "024" is in a column that has no title'],
    ['name,VCPU\na,1\na,2', 'h.csv:3: name: "a" is given more than once'],
    ['name,VCPU\na,1\nTotal,1', 'h.csv:3: name: "Total" looks like a sum'],
    ['name,VCPU\na,1\nExported in March,', 'h.csv:3: name: "Exported in March" looks like a note'],
    ['name,parent\na,b\nb,a', 'h.csv:2: parent: "b" is not a host of this file'],
    ['name,VCPU\n"a,1\nb,2', 'h.csv:2: Quoted field unterminated'],
    ['a,1', 'has no header row with a column "name"'],
    [Buffer.from(CLEAN, 'latin1'), 'h.csv:2: is not utf-8 text'],
  ])('rejects %j', async (content, message) => {
    await expect(readFleet('h.csv', content)).rejects.toThrow(message);
  });

  test.each(['cn3', 'bigmem', 'total-1', 'GPU01'])(
    '%s is a host, even if it equals the sum of the others',
    async (name) => {
      expect((await readFleet('h.csv', `name,VCPU\ncn1,8\ncn2,4\n${name},12`)).trees[2].name).toBe(name);
    },
  );

  test.each([
    [
      ['1.048.576', '524.288', '262.140', '64'],
      [1_048_576, 524_288, 262_140, 64],
    ],
    [
      ['1.2.3', '1.234', '1.100.200'],
      ['1.2.3', '1.234', '1.100.200'],
    ],
    [['192.168.100.200'], ['192.168.100.200']],
    [
      ['1.10', '1.9', '007', '0'],
      ['1.10', 1.9, '007', 0],
    ],
  ])('parses the capability column %j', async (cells, expected) => {
    const { trees } = await readFleet(
      'h.csv',
      `name,capability:x\n${cells.map((cell, index) => `h${index},${cell}\n`).join('')}`,
    );
    expect(trees.map(({ capabilities }) => capabilities[0].value)).toEqual(expected);
  });

  test('the interpretations of a number in any locale include its value', async () => {
    const locales = fc.constantFrom('en-US', 'de-DE', 'fr-FR', 'de-CH', 'en-IN');
    const property = fc.property(fc.nat(), fc.constantFrom(1, 10, 1000), locales, (digits, scale, locale) => {
      const values = interpretNumber((digits / scale).toLocaleString(locale)).map(({ value }) => value);
      expect(values).toContain(digits / scale);
    });
    await fc.assert(property, { seed: 1 });
  });
});

test.each([
  ['h.csv', 'name,parent,VCPU\nn[08-10],,1\nn[08-10]-g[0-1],n[08-10],1'],
  ['f.yaml', 'providers:\n- name: n[08-10]\n  children:\n  - name: n[08-10]-g[0-1]'],
])('expands ranges in %s, with children under each host', async (name, content) => {
  const { trees } = await readFleet(name, content);
  expect(trees.map((tree) => [tree, ...tree.children].map(({ name }) => name).join(' '))).toEqual([
    'n08 n08-g0 n08-g1',
    'n09 n09-g0 n09-g1',
    'n10 n10-g0 n10-g1',
  ]);
});

test.each([
  ['# cluster\nClusterName=a\nNodeName=n[1-2] CPUs=4', /Slurm configuration.*berth convert slurm/],
  ['<?xml version="1.0"?>\n<topology version="2.0"/>', /hwloc XML.*berth convert hwloc/],
  ['<hosts/>', /seems to be XML/],
  ['{\n    "apiVersion": "v1",\n "items": []}', /Kubernetes.*berth convert kubernetes/],
  ['{"providers": [{"name": "a", "aggregates": [\n// old\n"b"]}]}', /:2: seems to be JSON with comments/],
  ['/* fleet */ {}', /:1: seems to be JSON with comments/],
  ['name,VCPU\na,1', /--format csv/],
])('identifies the format of %j', async (content, message) => {
  await expect(readFleet('fleet.conf', content)).rejects.toThrow(message);
});

describe('a fleet file', () => {
  test('keeps capabilities and their operands as written, if a number would alter them', async () => {
    const { trees, policies } = await readFleet(
      'f.yaml',
      `{ providers: [{ name: a, capabilities: { a: 1.10, b: 0123, c: 0x10de, d: 1.5, e: 80, f: "a //b" } }],
  policies: [{ name: p, filters: [{ name: capabilities, options: { required: [{ key: a, operator: EQ, value: 1.10 }] } }] }] }`,
    );
    expect(trees[0].capabilities.map(({ value }: any) => value)).toEqual(['1.10', '0123', '0x10de', 1.5, 80, 'a //b']);
    expect(policies[0].filters[0].options.required[0].value).toBe('1.10');
  });

  test('names aggregates, merges templates and keeps text as written', async () => {
    const { aggregates, trees, policies } = await readFleet(
      'f.yaml',
      `x-host: &host
  inventories: { VCPU: { total: 8, reserved: 1 } }
  aggregates: [Zürich 1, 01]
providers:
  - { <<: *host, name: 007 }
---
aggregates:
  - { name: 01, metadata: { row: 1.10, 02: true } }
policies:
  - { name: pack, scope: { aggregate: Zürich 1 }, weighers: [{ name: stack, weight: 2 }] }
`,
    );
    expect(aggregates).toEqual([
      {
        id: expect.any(String),
        name: '01',
        metadata: [
          { key: 'row', value: '1.10' },
          { key: '02', value: 'true' },
        ],
      },
    ]);
    const inventories = [{ resourceClass: 'VCPU', total: 8, reserved: 1 }];
    expect(trees).toEqual([{ name: '007', inventories, aggregates: [RACK.id, aggregates[0].id] }]);
    expect(policies).toEqual([
      { name: 'pack', scope: { aggregateId: RACK.id }, weighers: [{ name: 'stack', weight: 2 }] },
    ]);
  });

  test.each([
    [
      'providers:\n- name: a\n  children:\n  - name: b\n    inventories:\n      VCPU: 1\n      PGPU:\n        total: 0',
      'f.yaml:8: providers[0].children[0].inventories.PGPU.total: must be at least 1',
    ],
    [
      'providers:\n- name: a\n  inventories:\n    CPU: 1',
      'f.yaml:4: providers[0].inventories.CPU: CPU is not a standard',
    ],
    ['providers:\n- name: a\n  trait: []', 'f.yaml:3: providers[0].trait: is not a field here'],
    [
      'aggregates:\n- {name: a, zone: east}\n- {name: b, zone: East}',
      ':3: aggregates[1].zone: "East" looks like the zone "east"',
    ],
    ['{"aggregates": [{"name": "a", "zone": "east"}, {"name": "b", "zone": "east "}]}', '"east " looks like the zone'],
    ['aggregates:\n- {name: a, zone: Zürich}', '"Zürich" looks like the zone "zürich"'],
    [
      'aggregates:\n- {name: a, metadata: {rack: r1}}\n- {name: b, metadata: {rack: R1}}',
      ':3: aggregates[1].metadata.rack: "R1" looks like',
    ],
    ['providers:\n- name: é\n- name: e\u0301', ':3: providers[1].name: "é" is given more than once'],
    [
      'providers:\n- name: a\n  children:\n  - name: g[1-4]\n  - {name: b, traits: [X]}',
      ':5: providers[0].children[1].traits[0]',
    ],
    [
      'quotas:\n- projectId: p\n  maximum:\n    resources: {VCPU: -1}',
      ':4: quotas[0].maximum.resources.VCPU: must not be negative',
    ],
    ['providers:\n- traits: []', 'f.yaml:2: providers[0].name: is missing'],
    ['providers:\n- name: a\n---\n\nproviders:\n- name: a', 'f.yaml:6: providers[0].name: "a" is given more than once'],
    [
      'providers:\n- name: a\n  capabilities:\n    b: 1\n    2: {}',
      'f.yaml:5: providers[0].capabilities.2: must be a number,',
    ],
    ['{"providers": [\n{"name": "a",\n"id": "x"}]}', 'f.yaml:3: providers[0].id: must be a UUID'],
    ['{"providers": [],\n"providers": []}', 'f.yaml:2: duplicated mapping key'],
    [
      'policies:\n- name: p\n  weighers:\n  - name: stack\n    weight: 1e9',
      'f.yaml:5: policies[0].weighers[0].weight: Too big',
    ],
    ['aggregates:\n- zone: east', 'f.yaml:2: aggregates[0].id: Give the id or the name'],
    ['providers:\n- &a {name: a, children: [*a]}', '"a" is given more than once'],
    [
      'x-a: &a\n  inventories:\n    VCPU: 0\nproviders:\n- {<<: [*a], name: a}',
      'f.yaml:3: providers[0].inventories.VCPU',
    ],
    ['providers:\n- name: a\n  traits:\n  - HW_NUMA_ROOT\n  - NONE', 'f.yaml:5: providers[0].traits[1]: NONE is not'],
    ['providers:\n- name: a\n  capabilities: {1.10: a, 1.10: b}', 'f.yaml:3: duplicated mapping key'],
    ['providers:\n- name: a\n   id: b', 'f.yaml:3: bad indentation'],
    ['policies:\n- name: p\n  filters: [{name: f, options: &a [*a]}]', 'exceeds the limit of 200 levels of nesting'],
    [
      `x-0: &a0 []\n${Array.from({ length: 40 }, (_, n) => `x-${n + 1}: &a${n + 1} [*a${n}, *a${n}]\n`).join('')}` +
        'policies: [{name: p, filters: [{name: f, options: *a40}]}]',
      'exceeds the limit of 5000000 values',
    ],
    ['# nothing', 'f.yaml: is empty'],
  ])('rejects %j', async (content, message) => {
    await expect(readFleet('f.yaml', content)).rejects.toThrow(message);
  });
});
