// The page /checkout, for comparing profilers. Each of twelve steps allocates, takes a lock and
// pauses, so that every kind of profile has more than ten sites of different sizes.
package com.shop;

import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

class Checkout {
    private static final int OBJECTS = 1000;
    private static final long PAUSE = 300_000;
    private static final Object orders = new Object();
    private static final ReentrantLock accounts = new ReentrantLock();
    private static final List<Runnable> steps = List.of(
        Checkout::address, Checkout::basket, Checkout::coupon, Checkout::delivery,
        Checkout::email, Checkout::fraud, Checkout::gift, Checkout::history,
        Checkout::invoice, Checkout::journal, Checkout::loyalty, Checkout::payment);
    private static volatile Object kept;

    // The lesser of two draws favours the early steps.
    static long step() {
        ThreadLocalRandom random = ThreadLocalRandom.current();
        int step = Math.min(random.nextInt(steps.size()), random.nextInt(steps.size()));
        steps.get(step).run();
        return step;
    }

    static void address() {
        for (int count = 0; count < OBJECTS; count++) kept = new byte[100];
        synchronized (orders) { LockSupport.parkNanos(PAUSE); }
    }

    static void basket() {
        for (int count = 0; count < OBJECTS; count++) kept = new int[30];
        accounts.lock();
        try { LockSupport.parkNanos(PAUSE); } finally { accounts.unlock(); }
    }

    static void coupon() {
        for (int count = 0; count < OBJECTS; count++) kept = new long[10];
        synchronized (orders) { LockSupport.parkNanos(PAUSE); }
    }

    static void delivery() {
        for (int count = 0; count < OBJECTS; count++) kept = new char[40];
        accounts.lock();
        try { LockSupport.parkNanos(PAUSE); } finally { accounts.unlock(); }
    }

    static void email() {
        for (int count = 0; count < OBJECTS; count++) kept = new Object[20];
        synchronized (orders) { LockSupport.parkNanos(PAUSE); }
    }

    static void fraud() {
        for (int count = 0; count < OBJECTS; count++) kept = new double[12];
        accounts.lock();
        try { LockSupport.parkNanos(PAUSE); } finally { accounts.unlock(); }
    }

    static void gift() {
        for (int count = 0; count < OBJECTS; count++) kept = new short[50];
        synchronized (orders) { LockSupport.parkNanos(PAUSE); }
    }

    static void history() {
        for (int count = 0; count < OBJECTS; count++) kept = new String[16];
        accounts.lock();
        try { LockSupport.parkNanos(PAUSE); } finally { accounts.unlock(); }
    }

    static void invoice() {
        for (int count = 0; count < OBJECTS; count++) kept = new float[24];
        synchronized (orders) { LockSupport.parkNanos(PAUSE); }
    }

    static void journal() {
        for (int count = 0; count < OBJECTS; count++) kept = new byte[400];
        accounts.lock();
        try { LockSupport.parkNanos(PAUSE); } finally { accounts.unlock(); }
    }

    static void loyalty() {
        for (int count = 0; count < OBJECTS; count++) kept = new int[8];
        synchronized (orders) { LockSupport.parkNanos(PAUSE); }
    }

    static void payment() {
        for (int count = 0; count < OBJECTS; count++) kept = new long[40];
        accounts.lock();
        try { LockSupport.parkNanos(PAUSE); } finally { accounts.unlock(); }
    }
}
