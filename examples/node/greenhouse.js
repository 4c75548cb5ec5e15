// A heated greenhouse, served over dm_env_rpc. Nothing here knows of simhitch.
//
//   npm install && node greenhouse.js 50051
//   simhitch train dm_env_rpc://127.0.0.1:50051 --out greenhouse --worlds 8 --steps 20000

import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";

const HOURS = 24;
// Name, lowest and highest value. A tensor's id is its place here, counted from 1.
const ACTIONS = [["heating", 0, 1]];
const OBSERVATIONS = [["inside", -10, 50], ["outside", -10, 20], ["target", 12, 26], ["reward"]];

class Greenhouse {
  constructor(seed, inside) {
    this.bits = seed >>> 0;
    this.target = 12 + 14 * this.random();
    this.outside = -5 + 15 * this.random();
    const usual = 10 + 15 * this.random(); // drawn anyway, so that the weather stays the same
    this.inside = inside ?? usual;
    this.hour = this.reward = this.heating = 0;
  }

  // A linear congruential generator, since Math.random() cannot be seeded.
  random() {
    this.bits = (Math.imul(this.bits, 1664525) + 1013904223) >>> 0;
    return this.bits / 2 ** 32;
  }

  advance() {
    this.outside = Math.min(20, Math.max(-10, this.outside + 2 * this.random() - 1));
    this.inside += 10 * this.heating - 0.3 * (this.inside - this.outside);
    this.reward = -Math.abs(this.inside - this.target);
    this.hour += 1;
  }
}

const tensor = (value) => ({ doubles: { array: [value] } });
const number = (given) => (given?.doubles ?? given?.int64s)?.array[0];
const bound = (value) => (value === undefined ? undefined : tensor(value));
const describe = (fields) =>
  Object.fromEntries(
    fields.map(([name, low, high], place) => [
      place + 1,
      { name, dtype: "DOUBLE", min: bound(low), max: bound(high) },
    ]),
  );
const specs = { actions: describe(ACTIONS), observations: describe(OBSERVATIONS) };

// protobuf.js keeps a 64-bit map key as eight characters, the lowest byte first.
const idOf = (key) => Number(Buffer.from(key, "latin1").readBigUInt64LE());

// Each connection has a greenhouse of its own.
function connection() {
  let house = null;
  let next = {};

  function restart({ settings }) {
    house = null;
    next = { seed: number(settings.seed), inside: number(settings.inside) };
    return { specs };
  }

  function step({ actions, requested_observations }) {
    if (house === null || house.hour === HOURS) {
      // The first step of an episode ignores its actions.
      house = new Greenhouse(next.seed ?? Math.random() * 2 ** 32, next.inside);
      next = {};
    } else {
      for (const [key, given] of Object.entries(actions)) {
        const [name, low, high] = ACTIONS[idOf(key) - 1];
        const value = number(given);
        if (!(low <= value && value <= high)) throw new Error(`${name} is ${value}`);
        house[name] = value;
      }
      house.advance();
    }
    const wanted = requested_observations.map((id) => [id, tensor(house[OBSERVATIONS[id - 1][0]])]);
    // A time limit is INTERRUPTED. TERMINATED would say that there is no future.
    const state = house.hour === HOURS ? "INTERRUPTED" : "RUNNING";
    return { state, observations: Object.fromEntries(wanted) };
  }

  return {
    create_world: () => ({ world_name: "greenhouse" }),
    join_world: restart,
    reset: restart,
    reset_world: restart,
    step,
    leave_world: () => ({}),
    destroy_world: () => ({}),
  };
}

function Process(stream) {
  const handlers = connection();
  stream.on("data", (request) => {
    const kind = request.payload;
    try {
      if (!kind) throw new Error("this server does not have that request");
      stream.write({ [kind]: handlers[kind](request[kind]) });
    } catch (error) {
      stream.write({ error: { code: grpc.status.INVALID_ARGUMENT, message: error.message } });
    }
  });
  stream.on("end", () => stream.end());
}

const file = fileURLToPath(new URL("environment.proto", import.meta.url));
const options = { keepCase: true, longs: Number, oneofs: true, arrays: true, objects: true };
const { Environment } = grpc.loadPackageDefinition(loader.loadSync(file, options)).dm_env_rpc.v1;
const server = new grpc.Server();
server.addService(Environment.service, { Process });
const place = `127.0.0.1:${process.argv[2] ?? 50051}`;
server.bindAsync(place, grpc.ServerCredentials.createInsecure(), (error, port) => {
  if (error) throw error;
  console.log(`serving the greenhouse at dm_env_rpc://127.0.0.1:${port}`);
});
