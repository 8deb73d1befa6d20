// Requests to the server. A `Refusal` is its answer; any other error means that there was none.
export class Refusal extends Error {}

async function ask(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("ssm-hf label does not answer.");
  });
  if (response.ok) return response;
  // A server that was started anew on this port has another secret.
  if (response.status === 403) throw new Error("Open the address that ssm-hf label printed last.");
  const { detail } = await response.json().catch(() => ({}));
  throw new Refusal(typeof detail === "string" ? detail : "That failed. The terminal may say why.");
}

export const get = async (path, query = {}) => (await ask(`${path}?${new URLSearchParams(query)}`)).json();
export const getBytes = async (path, query) => (await ask(`${path}?${new URLSearchParams(query)}`)).arrayBuffer();

export async function post(path, body = {}) {
  const headers = { "content-type": "application/json" };
  return (await ask(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}
