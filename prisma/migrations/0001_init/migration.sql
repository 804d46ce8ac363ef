-- Text keys use the "C" collation: it is the quickest, and orders alike on every server and C library.

CREATE TABLE "ResourceClass" (
  "name" text COLLATE "C" NOT NULL,
  "updatedAt" timestamptz(3) NOT NULL,
  PRIMARY KEY ("name")
);

CREATE TABLE "Trait" (
  "name" text COLLATE "C" NOT NULL,
  "updatedAt" timestamptz(3) NOT NULL,
  PRIMARY KEY ("name")
);

CREATE TABLE "Aggregate" (
  "id" uuid NOT NULL,
  "name" text,
  "zone" text,
  "metadata" json NOT NULL,
  PRIMARY KEY ("id")
);

CREATE TABLE "Provider" (
  "id" uuid NOT NULL,
  "serial" bigint NOT NULL,
  "name" text COLLATE "C" NOT NULL,
  "parentId" uuid,
  "generation" bigint NOT NULL,
  "traits" text[] NOT NULL,
  "aggregates" text[] NOT NULL,
  "capabilities" json NOT NULL,
  "cordonReason" text,
  "createdAt" timestamptz(3) NOT NULL,
  "updatedAt" timestamptz(3) NOT NULL,
  PRIMARY KEY ("id")
);

CREATE TABLE "Inventory" (
  "providerId" uuid NOT NULL,
  "resourceClass" text COLLATE "C" NOT NULL,
  "total" bigint NOT NULL,
  "reserved" bigint NOT NULL,
  "minUnit" bigint NOT NULL,
  "maxUnit" bigint NOT NULL,
  "stepSize" bigint NOT NULL,
  "allocationRatio" double precision NOT NULL,
  PRIMARY KEY ("providerId", "resourceClass")
);

CREATE TABLE "Consumer" (
  "id" text COLLATE "C" NOT NULL,
  "projectId" text COLLATE "C" NOT NULL,
  "userId" text NOT NULL,
  "type" text,
  "generation" bigint NOT NULL,
  "anchorIds" text[] NOT NULL,
  "serverGroup" text,
  "queue" text,
  "expiresAt" timestamptz(3),
  "createdAt" timestamptz(3) NOT NULL,
  "updatedAt" timestamptz(3) NOT NULL,
  PRIMARY KEY ("id")
);

CREATE TABLE "Allocation" (
  "consumerId" text COLLATE "C" NOT NULL,
  "position" integer NOT NULL,
  "group" text NOT NULL,
  "providerId" uuid NOT NULL,
  "resources" json NOT NULL,
  PRIMARY KEY ("consumerId", "position")
);

CREATE TABLE "Policy" (
  "name" text COLLATE "C" NOT NULL,
  "version" integer NOT NULL,
  "scope" json NOT NULL,
  "priority" double precision NOT NULL,
  "filters" json NOT NULL,
  "weighers" json NOT NULL,
  "strategy" text,
  "allowedProjects" json,
  "updatedBy" text NOT NULL,
  "updatedAt" timestamptz(3) NOT NULL,
  PRIMARY KEY ("name")
);

CREATE TABLE "PolicyRevision" (
  "name" text COLLATE "C" NOT NULL,
  "version" integer NOT NULL,
  "scope" json NOT NULL,
  "priority" double precision NOT NULL,
  "filters" json NOT NULL,
  "weighers" json NOT NULL,
  "strategy" text,
  "allowedProjects" json,
  "updatedBy" text NOT NULL,
  "updatedAt" timestamptz(3) NOT NULL,
  PRIMARY KEY ("name", "version")
);

CREATE TABLE "ServerGroup" (
  "projectId" text COLLATE "C" NOT NULL,
  "name" text COLLATE "C" NOT NULL,
  "policy" text NOT NULL,
  "domain" text NOT NULL,
  "maxPerDomain" bigint,
  PRIMARY KEY ("projectId", "name")
);

CREATE TABLE "Quota" (
  "projectId" text COLLATE "C" NOT NULL,
  "maximum" json NOT NULL,
  PRIMARY KEY ("projectId")
);

CREATE TABLE "Queue" (
  "name" text COLLATE "C" NOT NULL,
  "projectId" text,
  "weight" double precision NOT NULL,
  "minimum" json NOT NULL,
  "maximum" json NOT NULL,
  "lastTurn" bigint NOT NULL,
  "waitingSince" bigint NOT NULL,
  "setAside" json,
  PRIMARY KEY ("name")
);

CREATE TABLE "QueueItem" (
  "id" text COLLATE "C" NOT NULL,
  "queue" text NOT NULL,
  "serial" bigint NOT NULL,
  "priority" double precision NOT NULL,
  "gang" text,
  "consumer" json NOT NULL,
  "request" json NOT NULL,
  "hints" json NOT NULL,
  "ttlSeconds" double precision,
  "expiresAt" timestamptz(3),
  "createdAt" timestamptz(3) NOT NULL,
  PRIMARY KEY ("id")
);

CREATE TABLE "Token" (
  "id" text COLLATE "C" NOT NULL,
  "name" text NOT NULL,
  "hash" text NOT NULL,
  "role" text NOT NULL,
  "projectId" text,
  "expiresAt" timestamptz(3),
  "createdAt" timestamptz(3) NOT NULL,
  PRIMARY KEY ("id")
);

CREATE TABLE "LogEntry" (
  "sequence" bigint NOT NULL,
  "id" uuid NOT NULL,
  "previousId" uuid,
  "at" timestamptz(3) NOT NULL,
  "commands" text NOT NULL,
  PRIMARY KEY ("sequence")
);

CREATE TABLE "Receipt" (
  "id" text COLLATE "C" NOT NULL,
  "fingerprint" text NOT NULL,
  "result" text NOT NULL,
  "createdAt" timestamptz(3) NOT NULL,
  PRIMARY KEY ("id")
);

CREATE INDEX "Provider_parentId_idx" ON "Provider" ("parentId");
CREATE INDEX "Consumer_projectId_id_idx" ON "Consumer" ("projectId", "id");
CREATE INDEX "Consumer_expiresAt_idx" ON "Consumer" ("expiresAt") WHERE "expiresAt" IS NOT NULL;
CREATE INDEX "Consumer_queue_id_idx" ON "Consumer" ("queue", "id") WHERE "queue" IS NOT NULL;
CREATE INDEX "Consumer_serverGroup_id_idx" ON "Consumer" ("serverGroup", "id") WHERE "serverGroup" IS NOT NULL;
CREATE INDEX "Allocation_providerId_consumerId_idx" ON "Allocation" ("providerId", "consumerId");
CREATE INDEX "Receipt_createdAt_idx" ON "Receipt" ("createdAt");

-- A commit is written as a set, in no order, and two providers may trade names in it.
ALTER TABLE "Provider" ADD CONSTRAINT "Provider_name_key" UNIQUE ("name") DEFERRABLE INITIALLY DEFERRED;
ALTER TABLE "Provider" ADD FOREIGN KEY ("parentId") REFERENCES "Provider" ("id") DEFERRABLE INITIALLY DEFERRED;
ALTER TABLE "Inventory" ADD FOREIGN KEY ("providerId") REFERENCES "Provider" ("id") DEFERRABLE INITIALLY DEFERRED;
ALTER TABLE "Allocation" ADD FOREIGN KEY ("consumerId") REFERENCES "Consumer" ("id") DEFERRABLE INITIALLY DEFERRED;
ALTER TABLE "Allocation" ADD FOREIGN KEY ("providerId") REFERENCES "Provider" ("id") DEFERRABLE INITIALLY DEFERRED;

-- Every claim moves a provider's generation. With room in its page, the new row needs no index entries.
ALTER TABLE "Provider" SET (fillfactor = 70);

INSERT INTO "LogEntry" ("sequence", "id", "at", "commands") VALUES (0, gen_random_uuid(), 'epoch', '[]');
