-- Fills an empty Placement database with trees of 7, whose number is in the table "parameters". Its API would take too long.
-- Node 0 is the root; 1 and 2 are NUMA nodes; 3, 4 and 5 are FPGAs and 6 is a GPU, below those.
TRUNCATE resource_providers, consumers, projects, users, consumer_types, placement_aggregates CASCADE;

CREATE TEMPORARY VIEW nodes AS
SELECT tree, node, tree * 7 + node AS id, tree * 7 AS root,
  tree * 7 + (ARRAY[NULL, 0, 0, 1, 2, 2, 1])[node + 1] AS parent
FROM parameters, generate_series(1, trees) tree, generate_series(0, 6) node;

INSERT INTO resource_providers (id, uuid, name, generation, root_provider_id, parent_provider_id, created_at)
SELECT id, md5('provider' || id)::uuid, format('host%s-%s', tree, node), id % 11, root, parent, now() FROM nodes;

-- Placement takes the id of a provider that is created later from this sequence.
SELECT setval('resource_providers_id_seq', max(id)) FROM resource_providers;

INSERT INTO resource_classes (id, name, created_at) VALUES (20000, 'CUSTOM_GPU', now());
INSERT INTO traits (name, created_at) VALUES ('CUSTOM_FAST', now());
INSERT INTO inventories (resource_provider_id, resource_class_id, total, reserved, min_unit, max_unit, step_size, allocation_ratio)
SELECT nodes.id, resource_classes.id, total, 0, 1, total, 1, ratio
FROM (VALUES ('{0}'::int[], 'DISK_GB', 100, 1), ('{1,2}', 'VCPU', 8, 1.5), ('{1,2}', 'MEMORY_MB', 4096, 1),
  ('{3,4,5}', 'FPGA', 1, 1), ('{6}', 'CUSTOM_GPU', 2, 1)) inventory (positions, class, total, ratio)
JOIN nodes ON node = ANY(positions) JOIN resource_classes ON name = class;

INSERT INTO resource_provider_traits (resource_provider_id, trait_id)
SELECT nodes.id, traits.id FROM nodes, traits
WHERE (name = 'CUSTOM_FAST' AND node = 0 AND tree % 2 = 0) OR (name = 'HW_NUMA_ROOT' AND node IN (1, 2));

INSERT INTO placement_aggregates (id, uuid) SELECT id, format('00000000-0000-0000-0000-00000000000%s', id) FROM generate_series(0, 2) id;
INSERT INTO resource_provider_aggregates (resource_provider_id, aggregate_id) SELECT id, tree % 3 FROM nodes WHERE node = 0;

-- One consumer a tree. Every tenth holds more disk than there is.
INSERT INTO projects (id, external_id) VALUES (0, 'one'), (1, 'two');
INSERT INTO users (id, external_id) VALUES (0, 'ann');
INSERT INTO consumer_types (id, name) VALUES (9000, 'INSTANCE');
INSERT INTO consumers (uuid, project_id, user_id, generation, consumer_type_id)
SELECT md5('consumer' || tree)::uuid, tree % 2, 0, 1 + tree % 5, CASE WHEN tree % 3 > 0 THEN 9000 END FROM nodes WHERE node = 0;
INSERT INTO allocations (consumer_id, resource_provider_id, resource_class_id, used)
SELECT md5('consumer' || tree)::uuid, nodes.id, resource_classes.id,
  CASE name WHEN 'DISK_GB' THEN 110 - tree % 10 * 11 WHEN 'VCPU' THEN 1 + tree % 8 ELSE 1 END
FROM nodes JOIN resource_classes ON (node, name) IN ((0, 'DISK_GB'), (1, 'VCPU'), (3 + tree % 3, 'FPGA'));

-- Placement cannot list rows that have no time.
UPDATE inventories SET created_at = now();
UPDATE allocations SET created_at = now();
