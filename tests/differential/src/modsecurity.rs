//! libmodsecurity's C interface. It is loaded at run time, so that the workspace builds without it.

#![expect(unsafe_code, reason = "calls a C library")]

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr;
use std::sync::{LazyLock, Mutex};

use anyhow::{Result, anyhow, bail};

use crate::{Engine, Message, Response, Verdict};

type Handle = *mut c_void;
type Text = *const c_char;
type Matched = RefCell<BTreeSet<String>>;

#[repr(C)]
struct Intervention {
    status: c_int,
    pause: c_int,
    url: *mut c_char,
    log: *mut c_char,
    disruptive: c_int,
}

unsafe extern "C" {
    fn free(pointer: *mut c_void);
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Library {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _loaded: libloading::Library,
        }

        impl Library {
            fn open() -> Result<Self, libloading::Error> {
                // SAFETY: the signatures are those of the headers of version 3.
                unsafe {
                    let loaded = libloading::Library::new("libmodsecurity.so.3")?;
                    Ok(Self {
                        $($name: *loaded.get(stringify!($name).as_bytes())?,)*
                        _loaded: loaded,
                    })
                }
            }
        }
    };
}

functions! {
    msc_init() -> Handle;
    msc_set_log_cb(Handle, unsafe extern "C" fn(*const Matched, Text));
    msc_create_rules_set() -> Handle;
    msc_rules_add(Handle, Text, *mut Text) -> c_int;
    msc_rules_cleanup(Handle) -> c_int;
    msc_new_transaction(Handle, Handle, *const Matched) -> Handle;
    msc_process_connection(Handle, Text, c_int, Text, c_int) -> c_int;
    msc_process_uri(Handle, Text, Text, Text) -> c_int;
    msc_add_n_request_header(Handle, *const u8, usize, *const u8, usize) -> c_int;
    msc_process_request_headers(Handle) -> c_int;
    msc_append_request_body(Handle, *const u8, usize) -> c_int;
    msc_process_request_body(Handle) -> c_int;
    msc_add_n_response_header(Handle, *const u8, usize, *const u8, usize) -> c_int;
    msc_process_response_headers(Handle, c_int, Text) -> c_int;
    msc_append_response_body(Handle, *const u8, usize) -> c_int;
    msc_process_response_body(Handle) -> c_int;
    msc_process_logging(Handle) -> c_int;
    msc_intervention(Handle, *mut Intervention) -> c_int;
    msc_transaction_cleanup(Handle);
}

impl Library {
    pub fn get() -> Result<&'static Self> {
        static LIBRARY: LazyLock<Result<Library, libloading::Error>> = LazyLock::new(Library::open);
        (LIBRARY.as_ref()).map_err(|error| anyhow!("{error} (Debian's package: libmodsecurity3)"))
    }

    pub fn load(&'static self, seclang: &str) -> Result<ModSecurity> {
        // The library's parser keeps its state in globals.
        static PARSER: Mutex<()> = Mutex::new(());
        let _alone = PARSER.lock();
        let seclang = CString::new(seclang)?;
        // SAFETY: the handles are fresh, and a failure sets `error` to a C string.
        unsafe {
            // Never cleaned up, since that would end libxml2 for the other instances too.
            let instance = (self.msc_init)();
            (self.msc_set_log_cb)(instance, note_match);
            let engine = ModSecurity {
                library: self,
                instance,
                rules: (self.msc_create_rules_set)(),
            };
            let mut error = ptr::null();
            if (self.msc_rules_add)(engine.rules, seclang.as_ptr(), &raw mut error) < 0 {
                bail!("libmodsecurity: {:?}", CStr::from_ptr(error));
            }
            Ok(engine)
        }
    }
}

/// The C interface tells of a match only in a line of the error log.
unsafe extern "C" fn note_match(matched: *const Matched, line: Text) {
    // SAFETY: `matched` outlives its transaction, and the library passes a C string.
    let (matched, line) = unsafe { (&*matched, CStr::from_ptr(line).to_string_lossy()) };
    if let Some((_, rest)) = line.split_once("] [id \"")
        && let Some((id, _)) = rest.split_once('"')
    {
        matched.borrow_mut().insert(id.to_owned());
    }
}

/// A loaded rule set.
pub struct ModSecurity {
    library: &'static Library,
    instance: Handle,
    rules: Handle,
}

impl Drop for ModSecurity {
    fn drop(&mut self) {
        // SAFETY: no transaction outlives `judge`.
        unsafe { (self.library.msc_rules_cleanup)(self.rules) };
    }
}

impl Engine for ModSecurity {
    fn judge(&self, message: &Message) -> Verdict {
        let library = self.library;
        let matched = Matched::default();
        // SAFETY: the handles live as long as `self`, and `matched` until after the clean-up.
        let handle = unsafe { (library.msc_new_transaction)(self.instance, self.rules, &matched) };
        let transaction = Transaction { library, handle };
        let mut refused = transaction.request(message);
        if let Some(response) = &message.response {
            refused = refused.or_else(|| transaction.response(response));
            // SAFETY: the transaction is open.
            unsafe { (library.msc_process_logging)(handle) };
        }
        drop(transaction);
        Verdict {
            refused,
            rules: matched.into_inner(),
        }
    }
}

struct Transaction {
    library: &'static Library,
    handle: Handle,
}

impl Transaction {
    fn request(&self, message: &Message) -> Option<u16> {
        let Self { library, handle } = *self;
        let [target, method] = [&message.target, &message.method]
            .map(|text| CString::new(text.as_str()).expect("a request line has no NUL"));
        let address = c"127.0.0.1".as_ptr();
        // SAFETY: the transaction is open, and the library copies what it is given.
        unsafe {
            (library.msc_process_connection)(handle, address, 40000, address, 80);
            (library.msc_process_uri)(handle, target.as_ptr(), method.as_ptr(), c"1.1".as_ptr());
            for (name, value) in &message.headers {
                let add = library.msc_add_n_request_header;
                add(
                    handle,
                    name.as_ptr(),
                    name.len(),
                    value.as_ptr(),
                    value.len(),
                );
            }
            (library.msc_process_request_headers)(handle);
            self.refusal().or_else(|| {
                let body = &message.body;
                (library.msc_append_request_body)(handle, body.as_ptr(), body.len());
                (library.msc_process_request_body)(handle);
                self.refusal()
            })
        }
    }

    fn response(&self, response: &Response) -> Option<u16> {
        let Self { library, handle } = *self;
        let (name, value) = ("content-type", response.content_type);
        // SAFETY: the transaction is open, and the library copies what it is given.
        unsafe {
            let add = library.msc_add_n_response_header;
            add(
                handle,
                name.as_ptr(),
                name.len(),
                value.as_ptr(),
                value.len(),
            );
            let status = response.status.into();
            (library.msc_process_response_headers)(handle, status, c"HTTP 1.1".as_ptr());
            self.refusal().or_else(|| {
                let body = &response.body;
                (library.msc_append_response_body)(handle, body.as_ptr(), body.len());
                (library.msc_process_response_body)(handle);
                self.refusal()
            })
        }
    }

    fn refusal(&self) -> Option<u16> {
        let mut intervention = Intervention {
            status: 200,
            pause: 0,
            url: ptr::null_mut(),
            log: ptr::null_mut(),
            disruptive: 0,
        };
        // SAFETY: the transaction is open. The two strings are null or ours to free.
        let intervenes = unsafe {
            let intervenes = (self.library.msc_intervention)(self.handle, &raw mut intervention);
            free(intervention.url.cast());
            free(intervention.log.cast());
            intervenes != 0
        };
        intervenes.then_some(intervention.status as u16)
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again.
        unsafe { (self.library.msc_transaction_cleanup)(self.handle) };
    }
}
