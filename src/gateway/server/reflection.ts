import { readFileSync } from 'node:fs';
import type { Server } from '@grpc/grpc-js';
import type { PackageDefinition } from '@grpc/proto-loader';
import { ReflectionService } from '@grpc/reflection';
import protobuf from 'protobufjs/minimal.js';
import { packageFile } from '../../config/environment.js';

/** A FileDescriptorSet is one repeated field of files. */
function filesIn(name: string): Buffer[] {
  const reader = protobuf.Reader.create(readFileSync(packageFile(`dist/descriptors/${name}.binpb`)));
  const files: Buffer[] = [];
  while (reader.pos < reader.len) {
    reader.uint32();
    files.push(Buffer.from(reader.bytes()));
  }
  return files;
}

/** Serves descriptors that buf built. Those that proto-loader makes up lack imports, and grpcurl refuses them. */
export function addReflection(server: Pick<Server, 'addService'>, services: string[]): void {
  const definition = { all: { fileDescriptorProtos: [...filesIn('postrider'), ...filesIn('health')] } };
  new ReflectionService(definition as unknown as PackageDefinition, { services }).addToServer(server);
}
