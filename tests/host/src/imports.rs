//! The functions that a module imports, with the statuses that Envoy answers.

use std::mem;
use std::time::Duration;

use wasmtime::{Caller, Linker, Result};

use crate::exchange::{Deferred, LocalReply, Side};
use crate::shared::{Pending, Queue};
use crate::state::State;
use crate::{Headers, Level, Log};

const OK: u32 = 0;
const NOT_FOUND: u32 = 1;
const BAD_ARGUMENT: u32 = 2;
const EMPTY: u32 = 7;
const CAS_MISMATCH: u32 = 8;
const COUNTER: u32 = 0;

/// The calling module's memory and its VM's state.
struct Guest<'a>(Caller<'a, State>);

impl Guest<'_> {
    fn state(&mut self) -> &mut State {
        self.0.data_mut()
    }

    fn memory(&mut self) -> wasmtime::Memory {
        self.state().exports.as_ref().expect("started").0
    }

    fn read(&mut self, at: u32, len: u32) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len as usize];
        self.memory().read(&self.0, at as usize, &mut bytes)?;
        Ok(bytes)
    }

    fn text(&mut self, at: u32, len: u32) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read(at, len)?).into_owned())
    }

    fn write(&mut self, at: u32, bytes: &[u8]) -> Result<u32> {
        self.memory().write(&mut self.0, at as usize, bytes)?;
        Ok(OK)
    }

    /// Returns bytes in a block from the module's own allocator.
    fn give(&mut self, bytes: &[u8], out: u32, out_len: u32) -> Result<u32> {
        let malloc = self.state().exports.as_ref().expect("started").1.clone();
        let at = match bytes.len() as u32 {
            0 => 0,
            len => malloc.call(&mut self.0, len)?,
        };
        self.write(at, bytes)?;
        self.write(out, &at.to_le_bytes())?;
        self.write(out_len, &(bytes.len() as u32).to_le_bytes())
    }

    fn map(&mut self, map: u32) -> Option<&mut Headers> {
        let state = self.state();
        // Envoy lets go of the request when told to resume, although it resumes only later.
        let resumed = (state.deferred.iter())
            .any(|(id, action)| *id == state.context && matches!(action, Deferred::Resume(_)));
        match map {
            0 | 1 if resumed => None,
            6 => Some(&mut state.answer()?.headers),
            7 => Some(&mut state.answer()?.trailers),
            _ => state.exchange()?.map(map),
        }
    }

    fn edit(&mut self, map: u32, edit: impl FnOnce(&mut Headers)) -> Result<u32> {
        Ok(self.map(map).map(edit).map_or(BAD_ARGUMENT, |()| OK))
    }

    fn buffer(&mut self, kind: u32) -> Option<&mut Vec<u8>> {
        let state = self.state();
        let flow = match kind {
            0 => &mut state.exchange()?.request,
            1 => &mut state.exchange()?.response,
            4 => return Some(&mut state.answer()?.body),
            7 => return state.configuration.as_mut(),
            _ => return None,
        };
        let has_body = flow.steps > 1 && (flow.trailers.is_none() || !flow.body.is_empty());
        has_body.then_some(&mut flow.body)
    }

    fn defer(&mut self, action: Deferred) -> Result<u32> {
        let state = self.state();
        if state.exchange().is_none() {
            return Ok(BAD_ARGUMENT);
        }
        state.deferred.push_back((state.context, action));
        Ok(OK)
    }

    /// The point at which another worker may get in between.
    fn yield_to_others(&mut self) {
        let shared = &self.state().shared;
        let interruption = shared.borrow_mut().interruption.take();
        match interruption {
            Some((0, action)) => {
                // This VM is busy, so it could not take a notification.
                let delayed = mem::replace(&mut shared.borrow_mut().notifications_delayed, true);
                action();
                shared.borrow_mut().notifications_delayed = delayed;
            }
            Some((left, action)) => shared.borrow_mut().interruption = Some((left - 1, action)),
            None => {}
        }
    }

    fn update_metric(&mut self, id: u32, new: impl FnOnce(u32, u64) -> Option<u64>) -> Result<u32> {
        let state = self.state();
        let Some((kind, name)) = state.metrics.get(id as usize) else {
            return Ok(NOT_FOUND);
        };
        let mut shared = state.shared.borrow_mut();
        let value = shared.metrics.get_mut(name).expect("defined");
        Ok(new(*kind, *value).map_or(BAD_ARGUMENT, |new| {
            *value = new;
            OK
        }))
    }
}

/// Defines imports, each of which notes its name on the current request. Arguments are `u32`
/// unless a type is given.
macro_rules! imports {
    ($linker:ident, $module:literal, $guest:ident,
     $(fn $name:ident($($arg:ident $(: $type:ty)?),*) $body:block)*) => {$(
        $linker.func_wrap(
            $module,
            stringify!($name),
            |caller: Caller<'_, State>, $($arg: imports!(@type $($type)?)),*| -> Result<u32> {
                let mut $guest = Guest(caller);
                if let Some(exchange) = $guest.state().exchange() {
                    exchange.host_calls.push(stringify!($name));
                }
                $body
            },
        )?;
    )*};
    (@type) => { u32 };
    (@type $type:ty) => { $type };
}

pub(crate) fn define(linker: &mut Linker<State>) -> Result<()> {
    runtime(linker)?;
    http(linker)?;
    shared_data(linker)?;
    metrics(linker)
}

fn runtime(linker: &mut Linker<State>) -> Result<()> {
    imports! { linker, "wasi_snapshot_preview1", guest,
        fn random_get(at, len) {
            let shared = guest.state().shared.clone();
            let bytes: Vec<u8> = (0..len).map(|_| shared.borrow_mut().random_byte()).collect();
            guest.write(at, &bytes)
        }
    }
    imports! { linker, "env", guest,
        fn proxy_log(level, at, len) {
            use Level::{Critical, Debug, Error, Info, Trace, Warn};
            let Some(&level) = [Trace, Debug, Info, Warn, Error, Critical].get(level as usize) else {
                return Ok(BAD_ARGUMENT);
            };
            let text = guest.text(at, len)?;
            guest.state().shared.borrow_mut().logs.push(Log { level, text });
            Ok(OK)
        }
        fn proxy_get_current_time_nanoseconds(out) {
            let now = guest.state().shared.borrow().now;
            guest.write(out, &(now.as_nanos() as u64).to_le_bytes())
        }
        fn proxy_set_tick_period_milliseconds(period) {
            let state = guest.state();
            let (root, period) = (state.root(), Duration::from_millis(period.into()));
            state.ticks.remove(&root);
            if !period.is_zero() {
                state.ticks.insert(root, (state.shared.borrow().now + period, period));
            }
            Ok(OK)
        }
        fn proxy_set_effective_context(id) {
            let state = guest.state();
            if !state.exchanges.contains_key(&id) && !state.roots.contains(&id) {
                return Ok(BAD_ARGUMENT);
            }
            state.context = id;
            Ok(OK)
        }
        fn proxy_get_property(at, len, out, out_len) {
            let path = guest.text(at, len)?.trim_end_matches('\0').replace('\0', ".");
            match guest.state().exchange().and_then(|e| e.property(&path)) {
                Some(value) => guest.give(&value, out, out_len),
                None => Ok(NOT_FOUND),
            }
        }
        fn proxy_set_property(at, len, value, value_len) {
            let (name, value) = (guest.text(at, len)?, guest.text(value, value_len)?);
            let Some(exchange) = guest.state().exchange() else { return Ok(NOT_FOUND) };
            exchange.filter_state.insert(name, value);
            Ok(OK)
        }
    }
    Ok(())
}

fn http(linker: &mut Linker<State>) -> Result<()> {
    imports! { linker, "env", guest,
        fn proxy_get_buffer_bytes(kind, start, max, out, out_len) {
            let Some(buffer) = guest.buffer(kind) else { return Ok(NOT_FOUND) };
            let rest = buffer.get(start as usize..).unwrap_or_default();
            let bytes = rest[..rest.len().min(max as usize)].to_vec();
            guest.give(&bytes, out, out_len)
        }
        fn proxy_set_buffer_bytes(kind, start, size, at, len) {
            let bytes = guest.read(at, len)?;
            let Some(buffer) = guest.buffer(kind) else { return Ok(NOT_FOUND) };
            // Envoy can replace a prefix or append, and nothing else.
            match start as usize {
                0 => drop(buffer.splice(..buffer.len().min(size as usize), bytes)),
                start if start >= buffer.len() => buffer.extend(bytes),
                _ => return Ok(BAD_ARGUMENT),
            }
            Ok(OK)
        }
        fn proxy_get_header_map_pairs(map, out, out_len) {
            let wire = guest.map(map).map(|headers| headers.to_wire());
            guest.give(&wire.unwrap_or_default(), out, out_len)
        }
        fn proxy_set_header_map_pairs(map, at, len) {
            let pairs = Headers::from_wire(&guest.read(at, len)?).unwrap_or_default();
            guest.edit(map, |headers| *headers = pairs)
        }
        fn proxy_get_header_map_value(map, at, len, out, out_len) {
            let name = guest.text(at, len)?;
            let Some(headers) = guest.map(map) else { return Ok(BAD_ARGUMENT) };
            match headers.bytes(&name).map(<[u8]>::to_vec) {
                Some(value) => guest.give(&value, out, out_len),
                None => Ok(NOT_FOUND),
            }
        }
        fn proxy_add_header_map_value(map, at, len, value, value_len) {
            let (name, value) = (guest.text(at, len)?, guest.read(value, value_len)?);
            guest.edit(map, |headers| headers.add(&name, value))
        }
        fn proxy_replace_header_map_value(map, at, len, value, value_len) {
            let (name, value) = (guest.text(at, len)?, guest.read(value, value_len)?);
            guest.edit(map, |headers| headers.set(&name, value))
        }
        fn proxy_remove_header_map_value(map, at, len) {
            let name = guest.text(at, len)?;
            guest.edit(map, |headers| headers.remove(&name))
        }
        fn proxy_continue_stream(kind) {
            guest.defer(Deferred::Resume(if kind == 0 { Side::Request } else { Side::Response }))
        }
        fn proxy_close_stream(_kind) {
            guest.defer(Deferred::Reset)
        }
        fn proxy_send_local_response(
            status, details, details_len, body, body_len, headers, headers_len, grpc_status: i32
        ) {
            let reply = LocalReply {
                status,
                details: guest.text(details, details_len)?,
                // Envoy sends the reply without its headers if it cannot read them.
                headers: Headers::from_wire(&guest.read(headers, headers_len)?).unwrap_or_default(),
                body: guest.read(body, body_len)?,
                grpc_status: grpc_status.try_into().ok(),
            };
            guest.defer(Deferred::Reply(reply))
        }
        fn proxy_http_call(
            cluster, cluster_len, headers, headers_len, body, body_len, _trailers, _trailers_len,
            timeout_ms, out
        ) {
            let (cluster, body) = (guest.text(cluster, cluster_len)?, guest.read(body, body_len)?);
            let headers = Headers::from_wire(&guest.read(headers, headers_len)?).unwrap_or_default();
            let whole = [":authority", ":method", ":path"].iter().all(|n| headers.bytes(n).is_some());
            let state = guest.state();
            if !whole || state.cluster != Some(&cluster) {
                return Ok(BAD_ARGUMENT);
            }
            let mut shared = state.shared.borrow_mut();
            let call = Pending {
                owner: state.owner(),
                deadline: (timeout_ms > 0).then(|| shared.now + Duration::from_millis(timeout_ms.into())),
                request: Some((headers, body)),
            };
            shared.last_token += 1;
            let token = shared.last_token;
            shared.calls.insert(token, call);
            drop(shared);
            guest.write(out, &token.to_le_bytes())
        }
    }
    Ok(())
}

fn shared_data(linker: &mut Linker<State>) -> Result<()> {
    imports! { linker, "env", guest,
        fn proxy_get_shared_data(at, len, out, out_len, out_cas) {
            guest.yield_to_others();
            let key = guest.read(at, len)?;
            let found = guest.state().shared.borrow().data.get(&key).cloned();
            let Some((value, cas)) = found else { return Ok(NOT_FOUND) };
            guest.write(out_cas, &cas.to_le_bytes())?;
            guest.give(&value, out, out_len)
        }
        fn proxy_set_shared_data(at, len, value, value_len, cas) {
            guest.yield_to_others();
            let (key, value) = (guest.read(at, len)?, guest.read(value, value_len)?);
            let written = guest.state().shared.borrow_mut().set(key, value, cas);
            Ok(if written { OK } else { CAS_MISMATCH })
        }
        fn proxy_register_shared_queue(at, len, out) {
            let name = guest.read(at, len)?;
            let owner = guest.state().owner();
            let shared = guest.state().shared.clone();
            let queues = &mut shared.borrow_mut().queues;
            let index = queues.iter().position(|q| q.name == name).unwrap_or(queues.len());
            match queues.get_mut(index) {
                Some(queue) => queue.owner = owner,
                None => queues.push(Queue { name, owner, items: Default::default() }),
            }
            guest.write(out, &(index as u32 + 1).to_le_bytes())
        }
        fn proxy_resolve_shared_queue(_vm_id, _vm_id_len, at, len, out) {
            let name = guest.read(at, len)?;
            let index = guest.state().shared.borrow().queues.iter().position(|q| q.name == name);
            index.map_or(Ok(NOT_FOUND), |index| guest.write(out, &(index as u32 + 1).to_le_bytes()))
        }
        fn proxy_enqueue_shared_queue(id, at, len) {
            let item = guest.read(at, len)?;
            let mut shared = guest.state().shared.borrow_mut();
            let Some(queue) = shared.queue(id) else { return Ok(NOT_FOUND) };
            queue.items.push_back(item);
            let owner = queue.owner;
            shared.notifications.push_back((id, owner));
            Ok(OK)
        }
        fn proxy_dequeue_shared_queue(id, out, out_len) {
            let item = guest.state().shared.borrow_mut().queue(id).map(|q| q.items.pop_front());
            match item {
                Some(Some(item)) => guest.give(&item, out, out_len),
                Some(None) => Ok(EMPTY),
                None => Ok(NOT_FOUND),
            }
        }
    }
    Ok(())
}

fn metrics(linker: &mut Linker<State>) -> Result<()> {
    imports! { linker, "env", guest,
        fn proxy_define_metric(kind, at, len, out) {
            let name = guest.text(at, len)?;
            let state = guest.state();
            state.shared.borrow_mut().metrics.entry(name.clone()).or_default();
            state.shared.borrow_mut().metric_definitions += 1;
            let id = state.metrics.len() as u32;
            state.metrics.push((kind, name));
            guest.write(out, &id.to_le_bytes())
        }
        fn proxy_increment_metric(id, offset: i64) {
            guest.update_metric(id, |kind, value| {
                (kind != COUNTER || offset > 0).then(|| value.wrapping_add_signed(offset))
            })
        }
        fn proxy_record_metric(id, new: u64) {
            guest.update_metric(id, |kind, old| Some(if kind == COUNTER { old + new } else { new }))
        }
    }
    Ok(())
}
