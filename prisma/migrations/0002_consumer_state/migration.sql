-- AlterTable
ALTER TABLE "Consumer" ADD COLUMN     "grant" JSON,
ADD COLUMN     "hints" JSON,
ADD COLUMN     "labels" JSONB NOT NULL DEFAULT '[]',
ADD COLUMN     "migratingInstanceId" TEXT COLLATE "C",
ADD COLUMN     "movable" BOOLEAN NOT NULL DEFAULT true,
ADD COLUMN     "move" JSON,
ADD COLUMN     "preemptible" BOOLEAN NOT NULL DEFAULT false,
ADD COLUMN     "request" JSON,
ADD COLUMN     "runDeadline" TIMESTAMPTZ(3);

-- CreateTable
CREATE TABLE "ReleasedConsumer" (
    "id" TEXT COLLATE "C" NOT NULL,
    "generation" BIGINT NOT NULL,

    CONSTRAINT "ReleasedConsumer_pkey" PRIMARY KEY ("id")
);

-- CreateIndex
CREATE INDEX "Consumer_moving_idx" ON "Consumer"("id") WHERE (move IS NOT NULL);
